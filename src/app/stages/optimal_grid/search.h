/* Minimizes a sampler's error over the interior times of its grid. */
#ifndef UND_STAGES_OPTIMAL_GRID_SEARCH_H
#define UND_STAGES_OPTIMAL_GRID_SEARCH_H

#include "app/stages/stage.h"

/* Returns a grid with the endpoints of the sampler's. `spacing` is an und_spacing, or UND_NO_CHOICE
 * for the one that suits the process. */
und_time_grid und_create_named_grid(const und_sampler *sampler, int spacing, size_t step_count,
                                    und_arena *arena);

/* Fills times[sampler->grid.step_count + 1], in the order simulated. */
bool und_search_optimal_times(const und_stage *stage, const und_sampler *sampler, double *times);

double und_estimate_grid_search_bytes(const und_stage *stage, const und_sampler *sampler);

#endif
