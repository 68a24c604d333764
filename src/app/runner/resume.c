#include "app/runner/resume.h"

#include "app/runner/checkpoint_format.h"
#include "app/runner/stage_identity.h"

#include <string.h>

typedef struct checkpoint_search {
    und_resume_point *resume_point;
    const und_attempt_files *attempts;
    const und_planner *planner;
    const und_stage_record *stages;
    und_arena *arena;
} checkpoint_search;

/* Returns the path of the first input of the first `stage_count` stages that differs from `saved`,
 * or nullptr. */
static const char *find_changed_input(const char *saved, const und_planner *planner,
                                      size_t stage_count, und_arena *arena)
{
    const char *current = und_input_files_format_checksums(planner->inputs, stage_count, arena);
    while (*current) {
        size_t length = strcspn(current, "\n"), digest_length = strcspn(current, " ");
        if (strncmp(saved, current, length + 1) != 0)
            return und_format(arena, "%.*s", (int)(length - digest_length - 2),
                              current + digest_length + 2);
        saved += length + 1;
        current += length + 1;
    }
    return nullptr;
}

/* Rejects a checkpoint whose experiment or inputs have changed. If its run `failed`, the unfinished
 * stages may have changed; `state` is then rolled back to the finished ones. */
static bool reconcile_state(const checkpoint_search *self, und_checkpoint_state *state, bool failed,
                            const char *results_path, und_error *error)
{
    const und_planner *planner = self->planner;
    und_arena *arena = self->arena;
    const und_experiment *experiment = planner->experiment;
    const char *hint = "revert the change, or run without --resume to start over";
    und_run_progress *progress = &state->progress;
    const size_t started_count = progress->started_stage_count;
    const size_t finished_count =
        started_count - (started_count && progress->finished_point_count < state->last_point_count);
    const size_t required_count = failed ? finished_count : state->stage_count;
    const size_t unchanged_count =
        und_count_unchanged_stages(state, self->stages, planner, results_path, arena);
    /* Checks inputs first, because changed data also changes the defaults of the stage that reads
     * it. */
    const char *input = find_changed_input(
        state->inputs, planner,
        unchanged_count < required_count ? unchanged_count + 1 : required_count, arena);
    if (input)
        return und_fail(error, UND_BAD_INPUT,
                        "the input %s has changed since the checkpoint was made; %s", input, hint);
    if (unchanged_count < required_count || (!failed && required_count != experiment->stage_count))
        return unchanged_count < experiment->stage_count
                   ? und_node_refuse(experiment->stage_specs[unchanged_count].node, error,
                                     "stage \"%s\" has changed since the checkpoint was made; %s",
                                     experiment->stage_specs[unchanged_count].name, hint)
                   : und_fail(error, UND_BAD_INPUT,
                              "%s has %zu stages, but had %zu when the checkpoint was made; %s",
                              experiment->path, experiment->stage_count, state->stage_count, hint);

    /* The journal belongs to the first unfinished stage. */
    if (unchanged_count > finished_count &&
        !find_changed_input(state->inputs, planner, finished_count + 1, arena))
        return true;
    progress->started_stage_count = finished_count;
    progress->finished_point_count =
        finished_count ? experiment->stage_specs[finished_count - 1].sweep.point_count : 0;
    state->journal = (und_blob_map){};
    return true;
}

static bool is_more_advanced(const und_checkpoint_state *a, const und_checkpoint_state *b)
{
    if (a->progress.started_stage_count != b->progress.started_stage_count)
        return a->progress.started_stage_count > b->progress.started_stage_count;
    if (a->progress.finished_point_count != b->progress.finished_point_count)
        return a->progress.finished_point_count > b->progress.finished_point_count;
    return a->progress.started_stage_count > 0 && a->seconds > b->seconds;
}

/* Fails if the attempt's checkpoint is unreadable or incompatible. */
static bool evaluate_attempt(const checkpoint_search *self, size_t attempt,
                             und_attempt_file_kind results_kind, und_error *error)
{
    und_resume_point *resume_point = self->resume_point;
    const char *path = und_attempt_get_path(self->attempts, attempt, UND_ATTEMPT_CHECKPOINT);
    const char *results_path = und_attempt_get_path(self->attempts, attempt, results_kind);
    und_blob_list blobs;
    und_checkpoint_state candidate;
    if (!und_blob_file_read(path, self->arena, &blobs, error) ||
        !und_checkpoint_state_decode(&candidate, blobs, path, self->arena, error) ||
        !reconcile_state(self, &candidate, results_kind == UND_ATTEMPT_INCOMPLETE, results_path,
                         error))
        return false;
    if (results_kind == UND_ATTEMPT_PARTIAL)
        resume_point->obsolete_attempts[resume_point->obsolete_count++] = attempt;
    if (is_more_advanced(&candidate, &resume_point->state)) {
        resume_point->attempt = attempt;
        resume_point->results_path = results_path;
        resume_point->state = candidate;
    }
    return true;
}

static bool select_checkpoint(const checkpoint_search *self, und_error *error)
{
    const und_attempt_files *attempts = self->attempts;
    und_resume_point *resume_point = self->resume_point;
    resume_point->obsolete_attempts =
        und_alloc(self->arena, attempts->checkpoint_count, sizeof(size_t));
    bool has_compatible = false, has_rejected = false;
    for (size_t i = 0; i < attempts->checkpoint_count; i++) {
        size_t attempt = attempts->checkpointed_attempts[i];
        bool failed = und_attempt_has_file(attempts, attempt, UND_ATTEMPT_INCOMPLETE);
        und_error older_error; /* only the latest attempt's error is reported */
        if (!failed && !und_attempt_has_file(attempts, attempt, UND_ATTEMPT_PARTIAL))
            resume_point->obsolete_attempts[resume_point->obsolete_count++] = attempt;
        else if (evaluate_attempt(self, attempt,
                                  failed ? UND_ATTEMPT_INCOMPLETE : UND_ATTEMPT_PARTIAL,
                                  has_rejected ? &older_error : error))
            has_compatible = true;
        else
            has_rejected = true;
    }
    return has_compatible || !has_rejected;
}

bool und_resume_point_find(und_resume_point *resume_point, const und_attempt_files *attempts,
                           const und_planner *planner, const und_stage_record *stages,
                           const und_run_context *run, und_arena *arena, und_error *error)
{
    if (run->resume &&
        !select_checkpoint(&(checkpoint_search){resume_point, attempts, planner, stages, arena},
                           error))
        return false;
    if (resume_point->attempt)
        und_run_context_log(run, und_format(arena, "Resuming from %s",
                                            und_attempt_get_path(attempts, resume_point->attempt,
                                                                 UND_ATTEMPT_CHECKPOINT)));
    else if (run->resume)
        und_run_context_log(run,
                            "There is no checkpoint to resume from; starting from the beginning");
    else if (attempts->checkpoint_count)
        und_run_context_log(
            run,
            und_format(
                arena,
                "Starting from the beginning. %s is unchanged; --resume would continue from it",
                und_attempt_get_path(attempts, attempts->checkpointed_attempts[0],
                                     UND_ATTEMPT_CHECKPOINT)));
    return true;
}

bool und_resume_point_broadcast(und_resume_point *resume_point,
                                const und_communicator *communicator, und_arena *arena,
                                und_error *error)
{
    if (!communicator)
        return true;
    const bool is_root = und_is_root_rank(communicator);
    und_blob_list blobs = und_checkpoint_state_encode(&resume_point->state, arena);
    communicator->broadcast(&blobs.count, sizeof blobs.count);
    if (!is_root)
        blobs.items = und_alloc(arena, blobs.count, sizeof(und_blob));
    for (size_t i = 0; i < blobs.count; i++)
        und_communicator_broadcast_blob(communicator, (und_blob *)&blobs.items[i], arena);
    return is_root ||
           und_checkpoint_state_decode(&resume_point->state, blobs, "of rank 0", arena, error);
}
