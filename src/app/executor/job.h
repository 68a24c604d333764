/* The map-reduce that runs every stage. A job is divided into numbered work items independently of
 * the thread count, any thread can advance any item, and finished items are collected in index
 * order. Results therefore do not depend on scheduling. */
#ifndef UND_EXECUTOR_JOB_H
#define UND_EXECUTOR_JOB_H

#include <undiffuse/memory.h>

typedef struct und_work_item {
    size_t index;
    size_t position; /* progress, in units that the job defines; initially 0 */
    bool finished;   /* set by the job when it advances the item */
    /* Everything that persists between calls, initially uninitialized. Must contain no pointers, so
     * that it can be saved or sent. */
    void *state;
} und_work_item;

typedef struct und_job {
    void *self;
    size_t item_count, state_bytes;

    /* Any thread. Does a few milliseconds of the item's work, if it is that divisible, and adds the
     * amount to *work. `scratch` is rewound afterwards. */
    bool (*advance_item)(const void *self, und_work_item *item, und_arena *scratch, double *work,
                         und_error *error);
    /* Main thread, in index order. Adds a finished item to `totals`, or writes it to the result
     * file. */
    bool (*collect_item)(void *self, const und_work_item *item, und_error *error);

    void *totals; /* all memory that collecting modifies; must contain no pointers */
    size_t totals_bytes;

    double total_work;
    const char *progress_unit; /* nullptr for a job too short to report progress */
} und_job;

#endif
