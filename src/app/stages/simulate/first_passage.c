/* Records the times at which the particles stop. */
#include "app/stages/simulate/mean_output.h"

#include <math.h>

typedef struct first_passage_recorder {
    const und_stopping *stopping;
    size_t output_index;
    und_mean_output survival, mean_time;
} first_passage_recorder;

static bool plan_first_passage(void *instance, const und_recorder_context *context,
                               und_record_events *events)
{
    first_passage_recorder *self = instance;
    self->stopping = context->stopping;
    if (!self->stopping)
        return true;
    self->output_index =
        und_recorder_add_particle_output(context, (und_output){.name = "first_passage_time",
                                                               .units = UND_TIME_UNITS,
                                                               .long_name = "first-passage time"});
    self->survival = und_mean_output_declare(
        context,
        (und_output){.name = "survival",
                     .long_name = "fraction of the particles that have not stopped",
                     .axes = {"time"}},
        (und_quantity){.min_scale = 1 / sqrt((double)context->sampler->particle_count)});
    self->mean_time = und_mean_output_declare(
        context,
        (und_output){.name = "mean_first_passage_time",
                     .units = UND_TIME_UNITS,
                     .long_name = "mean time of the first passage, or else of the run's end"},
        (und_quantity){});
    *events = UND_RECORD_AT_RECORDED_TIMES | UND_RECORD_AT_END;
    return true;
}

static bool measure_first_passage(const void *instance, const und_step_record *step_record)
{
    const first_passage_recorder *self = instance;
    und_tile_context *context = step_record->tile_context;
    const double *is_running =
        und_stopping_get_row(self->stopping, context, UND_STOP_IS_RUNNING_ROW);
    if (step_record->is_last) {
        double *times = und_scratch(&context->tile, 1);
        for (size_t lane = 0; lane < context->tile.width; lane++)
            times[lane] = is_running[lane] != 0 ? NAN : step_record->stop_times[lane];
        und_tile_context_record(context, self->output_index, 0, 0, 1, times);
    }
    const bool is_trial = self->stopping->is_trial;
    const size_t survival_row = is_trial ? UND_STOP_SURVIVAL_ROW : UND_STOP_IS_RUNNING_ROW;
    const size_t time_row = is_trial ? UND_STOP_EXPECTED_TIME_ROW : UND_STOP_TIME_ROW;
    return und_mean_output_add(&self->survival, step_record,
                               und_stopping_get_row(self->stopping, context, survival_row)) &&
           und_mean_output_add(&self->mean_time, step_record,
                               und_stopping_get_row(self->stopping, context, time_row));
}

static bool finish_first_passage(const void *instance, const und_recorder_context *context)
{
    const first_passage_recorder *self = instance;
    return und_mean_output_write(&self->survival, context) &&
           und_mean_output_write(&self->mean_time, context);
}

const und_recorder und_first_passage_recorder = {
    .size = sizeof(first_passage_recorder),
    .runs_in_trials = true,
    .plan = plan_first_passage,
    .measure = measure_first_passage,
    .finish = finish_first_passage,
};
