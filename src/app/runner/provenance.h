/* The metadata that may differ between two runs of one experiment. */
#ifndef UND_RUNNER_PROVENANCE_H
#define UND_RUNNER_PROVENANCE_H

#include "app/results/writer.h"

#include <time.h>

typedef struct und_provenance {
    const char *experiment_file;
    const char *const *overrides;
    size_t override_count;
    const char *inputs;
    size_t rank_count;
    bool resumed; /* the times then cover only the last run */
    time_t started;
    double seconds;
} und_provenance;

bool und_provenance_write(const und_provenance *provenance, und_result_writer *writer,
                          und_arena *arena, und_error *error);

#endif
