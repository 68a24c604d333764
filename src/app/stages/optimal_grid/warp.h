/* The coordinate in which the search measures a step: the log noise level between the data's
 * scales, continued so that it is finite at sigma = 0 and at alpha = 0. It is the time itself if
 * the process has no noise level. */
#ifndef UND_STAGES_OPTIMAL_GRID_WARP_H
#define UND_STAGES_OPTIMAL_GRID_WARP_H

#include "app/sampler/sampler.h"

typedef struct und_grid_warp {
    const und_process *process;
    double min_level, max_level;
} und_grid_warp;

und_grid_warp und_grid_warp_create(const und_dynamics *dynamics);

/* Multiplies the steps of `grid` by the exponential of log_factors[knot_count], interpolated over
 * the step index, and normalizes them so that the endpoints stay. Requires at least two knots. */
und_time_grid und_grid_warp_rescale_steps(const und_grid_warp *warp, und_time_grid grid,
                                          const double *log_factors, size_t knot_count,
                                          und_arena *arena);

#endif
