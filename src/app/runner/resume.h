/* Selects the checkpoint from which a run resumes. */
#ifndef UND_RUNNER_RESUME_H
#define UND_RUNNER_RESUME_H

#include "app/planner/dry_run.h"
#include "app/runner/attempt_files.h"
#include "app/runner/checkpoint_state.h"
#include "app/runner/run_context.h"

typedef struct und_resume_point {
    size_t attempt;           /* 0 if the run starts from the beginning */
    const char *results_path; /* the file that holds that attempt's results */
    und_checkpoint_state state;
    size_t obsolete_count;
    size_t *obsolete_attempts; /* attempts to delete once this run is complete */
} und_resume_point;

/* With run->resume, selects the most advanced checkpoint that is compatible with the experiment,
 * and fails if there are checkpoints but none is. Otherwise only reports the latest checkpoint.
 * `stages` are from und_compute_stage_digests. */
bool und_resume_point_find(und_resume_point *resume_point, const und_attempt_files *attempts,
                           const und_planner *planner, const und_stage_record *stages,
                           const und_run_context *run, und_arena *arena, und_error *error);

/* Broadcasts rank 0's state to every rank. */
bool und_resume_point_broadcast(und_resume_point *resume_point,
                                const und_communicator *communicator, und_arena *arena,
                                und_error *error);

#endif
