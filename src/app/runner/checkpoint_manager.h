/* Manages a run's unfinished result file and checkpoints, and resumes from an earlier run's. Every
 * rank makes the same calls, and only rank 0 accesses files. */
#ifndef UND_RUNNER_CHECKPOINT_MANAGER_H
#define UND_RUNNER_CHECKPOINT_MANAGER_H

#include "app/executor/journal.h"
#include "app/planner/stage_plan.h"
#include "app/runner/checkpoint_state.h"
#include "app/runner/run_context.h"

typedef struct und_checkpoint_manager und_checkpoint_manager;

/* Sets planner->writer on rank 0, and pins the settings of resumed stages. `stages` are from
 * und_compute_stage_digests. */
und_checkpoint_manager *und_checkpoint_manager_start(und_planner *planner, und_stage_record *stages,
                                                     und_run_context *run, und_arena *arena,
                                                     und_error *error);

/* Begins a stage in the result file, copying any of its results from the resumed run. Sets
 * *first_point to the first point left to run. */
bool und_checkpoint_manager_begin_stage(und_checkpoint_manager *manager,
                                        const und_stage_spec *stage_spec,
                                        const und_sweep_layout *layout, const char *settings,
                                        size_t *first_point, und_error *error);

/* Whether the resumed run stopped partway through the next point. */
bool und_checkpoint_manager_has_records(const und_checkpoint_manager *manager);
/* Creates the journal for the next point. */
und_journal *und_checkpoint_manager_create_journal(und_checkpoint_manager *manager,
                                                   und_arena *arena);
/* Marks that point as finished. */
bool und_checkpoint_manager_end_point(und_checkpoint_manager *manager, und_error *error);
/* Call between points. Fails if the run is interrupted. */
bool und_checkpoint_manager_save_if_due(und_checkpoint_manager *manager, und_error *error);

/* Makes a finished stage durable. The commit does so for the last one. */
bool und_checkpoint_manager_end_stage(und_checkpoint_manager *manager, und_error *error);

/* Commits the result file and deletes the checkpoints that led to it. */
bool und_checkpoint_manager_commit(und_checkpoint_manager *manager, und_error *error);

/* Keeps a failed stage in the file, because its partial outputs are valid. */
void und_checkpoint_manager_keep_failed_stage(und_checkpoint_manager *manager);
/* Call after any failure. Preserves the usable results and checkpoint, and appends their paths to
 * the message in `error`. */
void und_checkpoint_manager_handle_failure(und_checkpoint_manager *manager, und_error *error);

#endif
