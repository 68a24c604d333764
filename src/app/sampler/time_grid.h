/* Time grids. */
#ifndef UND_SAMPLER_TIME_GRID_H
#define UND_SAMPLER_TIME_GRID_H

#include <undiffuse/process.h>

enum { UND_MAX_STEPS = 10000000 };

typedef struct und_time_grid {
    size_t step_count;
    const und_instant *instants; /* [step_count + 1], in the order simulated */
} und_time_grid;

typedef enum und_spacing { UND_UNIFORM, UND_LOG_SNR, UND_KARRAS, UND_QUADRATIC } und_spacing;

/* Ends with nullptr. */
extern const char *const und_spacing_names[];

typedef struct und_grid_options {
    und_spacing spacing;
    size_t steps;
    double t_start, t_end;
    /* The data's length scales, both positive. They bound the noise levels to resolve at an
     * endpoint where the log-SNR is infinite. */
    double smallest_scale, largest_scale;
} und_grid_options;

/* On a chain the times are integers, and `steps` is at most their span. */
und_time_grid und_time_grid_create_spaced(const und_process *process,
                                          const und_grid_options *options, und_arena *arena);
/* Makes the interior of the sorted times[steps + 1] strictly increasing: rounding, or a chain's
 * integer times, can make neighbors equal. */
void und_separate_grid_times(const und_process *process, double *times, size_t steps);
/* `times` must be increasing or decreasing. */
und_time_grid und_time_grid_create_from_list(const und_process *process, const double *times,
                                             size_t count, bool reverse, und_arena *arena);

/* Returns a grid that contains each of `times` within its span: an adjacent grid time is moved to
 * it, unless both are endpoints or already among `times`; then a new time is inserted. */
und_time_grid und_time_grid_insert_times(const und_process *process, und_time_grid grid,
                                         const double *times, size_t count, und_arena *arena);

/* Subdivides each step into `factor` steps, uniform in log-SNR if the process defines it. Only the
 * scales of `options` are used. */
und_time_grid und_time_grid_refine(const und_process *process, const und_time_grid *grid,
                                   size_t factor, und_grid_options options, und_arena *arena);

/* Returns the index of the step that contains t, or of the nearer end step. */
size_t und_time_grid_find_step(const und_time_grid *grid, double t);
/* Returns whether t is on the grid, up to rounding. Always sets *index to the nearest grid time's
 * index. */
bool und_time_grid_find_time(const und_time_grid *grid, double t, size_t *index);

#endif
