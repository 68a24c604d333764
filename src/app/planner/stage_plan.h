/* Plans one stage at one sweep point. */
#ifndef UND_PLANNER_STAGE_PLAN_H
#define UND_PLANNER_STAGE_PLAN_H

#include "app/planner/plan_context.h"

und_planner und_planner_new(const und_experiment *experiment, und_arena *arena);

/* `execution` is nullptr for a dry run. The plan is allocated in `arena`. */
und_stage_plan *und_planner_plan_point(const und_planner *planner, const und_stage_spec *stage_spec,
                                       size_t point, und_execution_context *execution,
                                       und_arena *arena, und_error *error);

/* Adds the stage name and sweep point to the message in `error`. Always returns false. */
bool und_error_add_stage_context(const und_stage_spec *stage_spec, size_t point, und_error *error);

/* Call before each stage of a pass over the experiment, and after the last, while no plan exists.
 */
void und_planner_begin_stage(const und_planner *planner, const und_stage_spec *stage_spec);
void und_planner_end_stages(const und_planner *planner);

#endif
