/* The options, listeners and outcome of one run. */
#ifndef UND_RUNNER_RUN_CONTEXT_H
#define UND_RUNNER_RUN_CONTEXT_H

#include <stdatomic.h>
#include <stddef.h>

typedef struct und_run_context {
    const char *output_path;
    bool replace; /* overwrite an existing output, instead of renaming it */
    bool resume;
    double checkpoint_seconds;
    const atomic_bool *interrupted; /* once this is set, the run makes a checkpoint and fails */

    /* Optional; main thread. */
    void *listener;
    void (*begin_stage)(void *listener, const char *name);
    void (*report_progress)(void *listener, double done, double total, const char *unit);
    void (*log_message)(void *listener, const char *text);

    /* Set by the run, on rank 0. */
    const char *backup_path;         /* the existing file's new name, or nullptr */
    size_t failed_expectation_count; /* the number of failed expectations */
    bool resumed;
} und_run_context;

static inline void und_run_context_log(const und_run_context *run, const char *text)
{
    if (run->log_message)
        run->log_message(run->listener, text);
}

#endif
