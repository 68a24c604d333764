/* `grid: optimal`: the times that minimize a sampler's error for its number of steps. */
#ifndef UND_STAGES_OPTIMAL_GRID_OPTIMAL_GRID_H
#define UND_STAGES_OPTIMAL_GRID_OPTIMAL_GRID_H

#include "app/stages/stage.h"

/* `grid` may be nullptr. */
bool und_is_optimal_grid(const und_node *grid);

/* Like und_stage_plan_sampler, but also accepts `grid: optimal`, which it replaces with the list of
 * times. A dry run has the default spacing, unless an earlier plan has run the search. */
bool und_stage_plan_optimized_sampler(und_stage *stage, und_sampler *sampler,
                                      und_sampler_settings *settings, und_sampler_request request);

#endif
