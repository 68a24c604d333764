/* Running undiffuse and other programs in the test directory. */
#ifndef TESTS_HARNESS_SUBPROCESS_H
#define TESTS_HARNESS_SUBPROCESS_H

#include "harness/assertions.h"

#include <sys/types.h>

typedef struct process_result {
    int status; /* the exit status, or 128 plus the signal number */
    const char *stdout_text, *stderr_text;
} process_result;

/* These run undiffuse. `arguments` is split at spaces, with no shell expansion. */
pid_t start_program(const char *arguments);
process_result run_program(const char *arguments);
/* These run `tool`, which is searched for in PATH. */
pid_t start_tool(const char *tool, const char *arguments);
process_result run_tool(const char *tool, const char *arguments);
process_result wait_for_process(pid_t pid);

/* Writes `yaml` to test.yaml and runs it with the extra `arguments`. The output is test.h5. */
process_result try_experiment(const char *yaml, const char *arguments);
/* Like try_experiment, but aborts the test unless the run succeeds. */
process_result run_experiment(const char *yaml, const char *arguments);
/* Like run_experiment, but returns the peak resident memory of the run. */
double measure_peak_rss_bytes(const char *yaml, const char *arguments);

#endif
