/* The services that the runner provides to one running sweep point. */
#ifndef UND_EXECUTOR_EXECUTION_CONTEXT_H
#define UND_EXECUTOR_EXECUTION_CONTEXT_H

#include "app/executor/communicator.h"
#include <undiffuse/error.h>

typedef struct und_journal und_journal;

/* Every service is called on the thread that runs the point. */
typedef struct und_execution_context {
    /* Optional; called often. `progress_unit` is a plural, such as "particle-steps". */
    void (*report_progress)(void *listener, double done, double total, const char *progress_unit);
    void *listener;
    /* The sink of particle outputs: writes indices [first, first + count) of `axis` of `output`. */
    bool (*write_slab)(void *output, size_t axis, size_t first, size_t count, const double *values,
                       und_error *error);
    und_journal *journal;                 /* nullptr disables checkpoints */
    const und_communicator *communicator; /* nullptr if the point runs in one process */
} und_execution_context;

#endif
