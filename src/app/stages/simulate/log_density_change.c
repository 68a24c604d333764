/* Records the change in log-density along each ODE path. */
#include "app/stages/simulate/recorder.h"

typedef struct density_change_recorder {
    size_t output_index, first_moment;
    und_estimate_outputs mean;
} density_change_recorder;

static bool plan_density_change(void *instance, const und_recorder_context *context,
                                und_record_events *events)
{
    density_change_recorder *self = instance;
    if (!context->settings->log_density)
        return true;
    und_output output = {.name = "log_density_change",
                         .units = "nats",
                         .long_name = "final minus initial log-density"};
    self->output_index = und_recorder_add_particle_output(context, output);
    output.name = "mean_log_density_change";
    output.headline = true;
    self->mean = und_add_estimate(context->stage->outputs, output, false);
    self->first_moment = und_reserve_elements(&context->ensemble->moment_count, 1);
    *events = UND_RECORD_AT_END;
    return true;
}

static void observe_density_change(const void *instance, const und_step_record *step_record)
{
    const density_change_recorder *self = instance;
    const und_tile *tile = &step_record->tile_context->tile;
    const double *change = step_record->state + tile->dim * tile->width;
    und_tile_context_record(step_record->tile_context, self->output_index, 0, 0, 1, change);
    und_moments_add(&step_record->tile_context->accumulators.moments[self->first_moment], change,
                    tile->count);
}

static bool finish_density_change(const void *instance, const und_recorder_context *context)
{
    const density_change_recorder *self = instance;
    return und_stage_write_moments(context->stage, self->mean, und_moments_get_mean,
                                   &context->ensemble->totals.moments[self->first_moment], nullptr);
}

const und_recorder und_density_change_recorder = {
    .size = sizeof(density_change_recorder),
    .plan = plan_density_change,
    .observe = observe_density_change,
    .finish = finish_density_change,
};
