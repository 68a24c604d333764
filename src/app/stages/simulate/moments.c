/* The mean and variance of each coordinate at the recorded times. */
#include "app/sampler/exact_marginals.h"
#include "app/stages/simulate/recorder.h"
#include <undiffuse/categorical.h>

typedef struct moments_recorder {
    size_t first_moment, first_quantity_row;
    und_estimate_outputs mean, variance;
} moments_recorder;

static bool plan_moments(void *instance, const und_recorder_context *context,
                         und_record_events *events)
{
    moments_recorder *self = instance;
    und_stage *stage = context->stage;
    if (und_is_jump_process(stage->setup.process)) /* symbols have no order */
        return true;
    und_stage_add_dim_axis(stage);
    und_output output = {.name = "mean",
                         .units = UND_DATA_UNITS,
                         .long_name = "mean",
                         .axes = {"time", "dim"},
                         .headline = true};
    self->mean = und_add_estimate(stage->outputs, output, context->target_instants);
    output.name = output.long_name = "variance";
    output.units = UND_DATA_UNITS "^2";
    self->variance = und_add_estimate(stage->outputs, output, context->target_instants);
    self->first_moment =
        und_reserve_elements(&context->ensemble->moment_count, self->mean.value->count);
    self->first_quantity_row = und_recorder_add_quantity(
        context, (und_quantity){
                     .mean = self->mean.value, .variance = self->variance.value, .is_state = true});
    *events = UND_RECORD_AT_RECORDED_TIMES;
    return true;
}

static void observe_moments(const void *instance, const und_step_record *step_record)
{
    const moments_recorder *self = instance;
    const und_tile *tile = &step_record->tile_context->tile;
    und_moments *sums = step_record->tile_context->accumulators.moments + self->first_moment +
                        step_record->time_index * tile->dim;
    for (size_t i = 0; i < tile->dim; i++)
        und_moments_add(&sums[i], step_record->x + i * tile->width, tile->count);
    und_step_record_set_quantity(step_record,
                                 self->first_quantity_row + step_record->time_index * tile->dim,
                                 tile->dim, step_record->x);
}

static bool finish_moments(const void *instance, const und_recorder_context *context)
{
    const moments_recorder *self = instance;
    und_stage *stage = context->stage;
    const size_t dim = stage->setup.data->dim;
    double *mean = und_take(stage->setup.arena, self->mean.value->count, sizeof *mean);
    double *variance = und_take(stage->setup.arena, self->mean.value->count, sizeof *variance);
    for (size_t i = 0; context->target_instants && i < self->mean.value->count; i++) {
        mean[i] = und_compute_exact_mean(&context->target_setups[i / dim],
                                         &context->target_instants[i / dim], i % dim);
        variance[i] = und_compute_exact_variance(&context->target_setups[i / dim],
                                                 &context->target_instants[i / dim], i % dim);
    }
    const und_moments *sums = context->ensemble->totals.moments + self->first_moment;
    return und_stage_write_moments(stage, self->mean, und_moments_get_mean, sums, mean) &&
           und_stage_write_moments(stage, self->variance, und_moments_get_variance, sums, variance);
}

const und_recorder und_moments_recorder = {
    .size = sizeof(moments_recorder),
    .runs_in_trials = true,
    .plan = plan_moments,
    .observe = observe_moments,
    .finish = finish_moments,
};
