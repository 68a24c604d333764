/* Running an experiment from its first stage to its result file. */
#ifndef UND_RUNNER_RUNNER_H
#define UND_RUNNER_RUNNER_H

#include "app/planner/dry_run.h"
#include "app/runner/run_context.h"

/* `estimates` come from the dry run. */
bool und_run_experiment(und_planner *planner, const und_stage_estimate *estimates,
                        und_run_context *run, und_arena *arena, und_error *error);

#endif
