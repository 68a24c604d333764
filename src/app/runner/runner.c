#include "app/runner/runner.h"

#include "app/executor/crash_context.h"
#include "app/planner/resolved.h"
#include "app/runner/output_path.h"
#include "app/runner/provenance.h"
#include "app/runner/stage_identity.h"
#include "app/runner/sweep_runner.h"

#include <omp.h>
#include <string.h>

typedef struct runner {
    const und_planner *planner;
    und_checkpoint_manager *checkpoints;
    und_run_context *run;
    const und_node **common_configs; /* each finished stage's resolved keys */
    time_t started;
    double start_time;
    und_arena *arena;
    und_error *error;
} runner;

/* An MPI launcher may also be used to start unrelated runs. */
static bool check_ranks_agree(const und_planner *planner, const und_stage_record *stages,
                              const char *output_path, und_arena *arena, und_error *error)
{
    const und_communicator *communicator = planner->communicator;
    const char *digests = "";
    for (size_t i = 0; i < planner->experiment->stage_count; i++)
        digests = und_format(arena, "%s%s", digests, stages[i].resolved_digest);
    char local_digest[UND_DIGEST_SIZE], root_digest[UND_DIGEST_SIZE];
    und_compute_digest(und_format(arena, "%s%s", digests, output_path), local_digest);
    memcpy(root_digest, local_digest, sizeof local_digest);
    und_communicator_broadcast(communicator, root_digest, sizeof root_digest);
    return strcmp(local_digest, root_digest) == 0 ||
           und_fail(error, UND_BAD_INPUT,
                    "rank %zu has a different experiment or output (%s) from rank 0; give all "
                    "ranks the same command, or set UNDIFFUSE_MPI=no to run each independently",
                    communicator->rank, output_path);
}

static bool run_stage(runner *self, const und_stage_spec *stage_spec, und_stage_estimate estimate)
{
    und_result_writer *writer = self->planner->writer;
    und_arena *arena = self->arena;
    if (self->run->begin_stage)
        self->run->begin_stage(self->run->listener, stage_spec->name);
    und_planner_begin_stage(self->planner, stage_spec);
    double start_time = omp_get_wtime();
    if (!und_run_sweep_points(self->planner, self->checkpoints, self->run, stage_spec, &estimate,
                              arena, self->error))
        return false;
    double seconds = omp_get_wtime() - start_time;

    self->common_configs[stage_spec->index] = estimate.common_config;
    const char *timing_key = und_format(arena, "seconds_in_%s", stage_spec->name);
    return !writer || (und_expectations_evaluate(
                           &stage_spec->expectations, &estimate.layout, writer, stage_spec->name,
                           &self->run->failed_expectation_count, self->error) &&
                       und_result_writer_set_number(writer, UND_PROVENANCE_GROUP, timing_key,
                                                    seconds, self->error) &&
                       und_checkpoint_manager_end_stage(self->checkpoints, self->error));
}

static bool finish_run(const runner *self)
{
    const und_planner *planner = self->planner;
    const und_experiment *experiment = planner->experiment;
    und_result_writer *writer = planner->writer;
    und_error *error = self->error;
    const char *title = experiment->config.title;
    const char *resolved =
        und_resolved_format_experiment(experiment, self->common_configs, self->arena);
    const und_provenance provenance = {
        .experiment_file = experiment->path,
        .overrides = experiment->overrides,
        .override_count = experiment->override_count,
        .inputs =
            und_input_files_format_checksums(planner->inputs, experiment->stage_count, self->arena),
        .rank_count = planner->communicator ? planner->communicator->rank_count : 1,
        .resumed = self->run->resumed,
        .started = self->started,
        .seconds = omp_get_wtime() - self->start_time,
    };
    return (!title || und_result_writer_set_text(writer, "/", "title", title, error)) &&
           und_result_writer_set_text(writer, "/", "experiment", experiment->text, error) &&
           und_result_writer_set_text(writer, "/", "resolved", resolved, error) &&
           und_provenance_write(&provenance, writer, self->arena, error) &&
           und_checkpoint_manager_commit(self->checkpoints, error);
}

bool und_run_experiment(und_planner *planner, const und_stage_estimate *estimates,
                        und_run_context *run, und_arena *arena, und_error *error)
{
    const und_experiment *experiment = planner->experiment;
    runner self = {.planner = planner,
                   .run = run,
                   .common_configs = und_alloc(arena, experiment->stage_count, sizeof(und_node *)),
                   .started = time(nullptr),
                   .start_time = omp_get_wtime(),
                   .arena = arena,
                   .error = error};
    const bool is_root = und_is_root_rank(planner->communicator);
    und_stage_record *stages = und_compute_stage_digests(experiment, estimates, arena);
    if (!check_ranks_agree(planner, stages, run->output_path, arena, error) ||
        (is_root && !und_output_path_check(planner, estimates, run->output_path, arena, error)))
        return false;
    self.checkpoints = und_checkpoint_manager_start(planner, stages, run, arena, error);
    if (!self.checkpoints)
        return false;

    planner->is_running = true;
    bool ok = true;
    for (size_t i = 0; ok && i < experiment->stage_count; i++)
        ok = run_stage(&self, &experiment->stage_specs[i], estimates[i]);
    und_planner_end_stages(planner);
    ok = ok && (!is_root || finish_run(&self));
    if (!ok)
        und_checkpoint_manager_handle_failure(self.checkpoints, error);
    *und_get_crash_context() = (und_crash_context){};
    return ok;
}
