/* A long serial loop, such as training or a solver's time stepping, that can stop between any two
 * iterations and resume in another run. */
#ifndef UND_EXECUTOR_RESUMABLE_LOOP_H
#define UND_EXECUTOR_RESUMABLE_LOOP_H

#include "app/executor/journal.h"

typedef struct und_resumable_loop {
    void *self;
    /* Main thread, for each iteration index in order. May run jobs, and should take well under a
     * second. */
    bool (*run_iteration)(void *self, size_t index, und_error *error);
    size_t iteration_count;
    /* Saves everything that persists between iterations and after the last. nullptr if the
     * iterations only write outputs. */
    const und_state_codec *codec;
    const char *progress_unit; /* for progress, such as "iterations" */
} und_resumable_loop;

bool und_resumable_loop_run(und_execution_context *execution, const und_resumable_loop *loop,
                            und_error *error);

#endif
