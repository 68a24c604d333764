/* Running one stage at every point of its sweep. */
#ifndef UND_RUNNER_SWEEP_RUNNER_H
#define UND_RUNNER_SWEEP_RUNNER_H

#include "app/planner/dry_run.h"
#include "app/runner/checkpoint_manager.h"

/* On entry *estimate is the dry run's; on return it is the one used for the file layout. */
bool und_run_sweep_points(const und_planner *planner, und_checkpoint_manager *checkpoints,
                          const und_run_context *run, const und_stage_spec *stage_spec,
                          und_stage_estimate *estimate, und_arena *arena, und_error *error);

#endif
