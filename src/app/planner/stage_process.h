/* Creates a stage's process, in the state in which an earlier training stage left it. */
#ifndef UND_PLANNER_STAGE_PROCESS_H
#define UND_PLANNER_STAGE_PROCESS_H

#include "app/experiment/inheritance.h"
#include "app/planner/plan_context.h"

/* Creates self->process, and points *spec at its description with the defaults filled in. */
bool und_create_stage_process(und_plan_context *self, const und_stage_config *config,
                              const und_node **spec);

#endif
