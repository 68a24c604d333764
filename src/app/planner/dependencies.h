/* Plans the earlier stages that a stage depends on, at the matching sweep point. */
#ifndef UND_PLANNER_DEPENDENCIES_H
#define UND_PLANNER_DEPENDENCIES_H

#include "app/planner/plan_context.h"

/* Implements und_stage.plan_earlier_stage. */
bool und_plan_earlier_stage(const und_stage *stage, const char *name, und_stage *result);

/* Returns a cached dry-run plan of the earlier stage `name`, for its data, settings and shapes. */
const und_plan_context *und_get_dependency_plan(const und_plan_context *self, const char *name,
                                                und_error *error);

#endif
