/* Decides whether a stage is the one that a checkpoint recorded. It is if its keys are the same
 * either as written or as resolved. In the first case the defaults may have changed since, so a
 * started stage is then pinned: it is planned from the settings that it was started with. */
#ifndef UND_RUNNER_STAGE_IDENTITY_H
#define UND_RUNNER_STAGE_IDENTITY_H

#include "app/planner/dry_run.h"
#include "app/runner/checkpoint_state.h"

/* Returns a record with both digests for each stage. `estimates` come from the dry run. */
und_stage_record *und_compute_stage_digests(const und_experiment *experiment,
                                            const und_stage_estimate *estimates, und_arena *arena);

/* The number of leading stages of `saved` that match the `current` records. Fills in the settings
 * that format 1 lacks from the result file at `results_path`. */
size_t und_count_unchanged_stages(und_checkpoint_state *saved, const und_stage_record *current,
                                  const und_planner *planner, const char *results_path,
                                  und_arena *arena);

/* If the defaults of a started, unchanged stage differ from those in `saved`, replaces its keys
 * with the saved settings and returns true. */
bool und_pin_stage_settings(und_stage_spec *stage_spec, const und_stage_record *saved,
                            const und_stage_record *current, und_arena *arena);

#endif
