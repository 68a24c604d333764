/* The state that the handler of a fatal signal reads. Only the main thread writes it. */
#ifndef UND_EXECUTOR_CRASH_CONTEXT_H
#define UND_EXECUTOR_CRASH_CONTEXT_H

#include "app/io/atomic_file.h"

typedef struct und_crash_context {
    const char *stage_name; /* being planned or run; or nullptr */
    /* Once a checkpoint exists: the result file, and its name after a failure. */
    const und_atomic_file *output_file;
    const char *incomplete_path;
} und_crash_context;

und_crash_context *und_get_crash_context();

#endif
