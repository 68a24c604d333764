/* Implements und_make, und_read_result and und_note_input for a stage's plugins. */
#ifndef UND_PLANNER_HOST_SERVICES_H
#define UND_PLANNER_HOST_SERVICES_H

#include "app/planner/plan_context.h"

und_host und_create_host(und_plan_context *context);

#endif
