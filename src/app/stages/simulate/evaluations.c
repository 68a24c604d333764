/* Records the number of model evaluations per particle. */
#include "app/stages/simulate/recorder.h"

typedef struct evaluations_recorder {
    const und_sampler *sampler;
    size_t output_index, first_moment;
    und_estimate_outputs mean;
} evaluations_recorder;

static bool plan_evaluations(void *instance, const und_recorder_context *context,
                             und_record_events *events)
{
    evaluations_recorder *self = instance;
    self->sampler = context->sampler;
    und_output output = {.name = "evaluations",
                         .long_name = "model evaluations per particle",
                         .headline = self->sampler->dynamics.model};
    self->mean = und_add_estimate(context->stage->outputs, output, false);
    self->first_moment = und_reserve_elements(&context->ensemble->moment_count, 1);
    if (self->sampler->integrator.adaptive)
        self->output_index =
            und_recorder_add_particle_output(context, (und_output){.name = "particle_evaluations",
                                                                   .long_name = output.long_name,
                                                                   .dtype = UND_INT64});
    *events = UND_RECORD_AT_END;
    return true;
}

static void observe_evaluations(const void *instance, const und_step_record *step_record)
{
    const evaluations_recorder *self = instance;
    const und_tile *tile = &step_record->tile_context->tile;
    double *counts = und_scratch(tile, 1);
    und_sampler_get_evaluation_counts(self->sampler, tile, step_record->state, counts);
    und_moments_add(&step_record->tile_context->accumulators.moments[self->first_moment], counts,
                    tile->count);
    if (self->sampler->integrator.adaptive)
        und_tile_context_record(step_record->tile_context, self->output_index, 0, 0, 1, counts);
}

static bool finish_evaluations(const void *instance, const und_recorder_context *context)
{
    const evaluations_recorder *self = instance;
    return und_stage_write_moments(context->stage, self->mean, und_moments_get_mean,
                                   &context->ensemble->totals.moments[self->first_moment], nullptr);
}

const und_recorder und_evaluations_recorder = {
    .size = sizeof(evaluations_recorder),
    .plan = plan_evaluations,
    .observe = observe_evaluations,
    .finish = finish_evaluations,
};
