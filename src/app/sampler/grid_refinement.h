/* Grids derived from a sampler's grid, which contain its times or are contained in them. */
#ifndef UND_SAMPLER_GRID_REFINEMENT_H
#define UND_SAMPLER_GRID_REFINEMENT_H

#include "app/sampler/sampler.h"

/* A step is negligible if it is shorter than this fraction of the grid's span. */
#define UND_NEGLIGIBLE_STEP_FRACTION 1e-9

bool und_time_grid_is_step_negligible(const und_time_grid *grid, size_t step);

/* Under a nonlinear process a negligible first or last step is not integrated, so that the drift
 * may be infinite at that end. The end is then open. */
bool und_sampler_skips_step(const und_sampler *sampler, size_t step);
bool und_sampler_has_open_end(const und_sampler *sampler);

/* Divides each step that is not negligible into `substep_count` steps. */
und_time_grid und_sampler_subdivide_grid(const und_sampler *sampler, size_t substep_count,
                                         und_arena *arena);

/* Divides every step into `factor` steps, for a run on the same Brownian path. Under a
 * time-dependent drift the steps are unequal, so that a periodic term cannot alias on both grids.
 */
und_time_grid und_sampler_create_reference_grid(const und_sampler *sampler, size_t factor,
                                                und_arena *arena);

/* Merges up to `stride` consecutive steps, but keeps `required_times` and the break points. */
und_time_grid und_sampler_merge_steps(const und_sampler *sampler, size_t stride,
                                      und_array required_times, und_arena *arena);

#endif
