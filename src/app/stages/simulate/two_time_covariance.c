/* The covariance of each coordinate between each pair of recorded times. */
#include "app/sampler/exact_marginals.h"
#include "app/stages/simulate/recorder.h"

#include <math.h>
#include <string.h>

typedef struct two_time_recorder {
    size_t first_row; /* in the state: x at each recorded time so far */
    size_t first_comoment;
    und_estimate_outputs estimate;
} two_time_recorder;

/* Returns the lower-triangular index of two recorded-time indices, later >= earlier. */
static size_t get_pair_index(size_t later, size_t earlier)
{
    return later * (later + 1) / 2 + earlier;
}

static const und_mixture *get_single_gaussian(const und_setup *setup)
{
    const und_mixture *mixture = und_get_exact_mixture(setup);
    return mixture && mixture->count == 1 ? mixture : nullptr;
}

static bool plan_two_time_covariance(void *instance, const und_recorder_context *context,
                                     und_record_events *events)
{
    two_time_recorder *self = instance;
    if (!context->settings->two_time_covariance)
        return true;
    und_stage *stage = context->stage;
    if (context->sampler->guide.candidates > 1)
        return und_refuse(
            &stage->setup, "record",
            "record.two_time_covariance = true cannot be combined with a guide of %zu candidates, "
            "because resampling leaves a particle no single path; remove two_time_covariance",
            (size_t)context->sampler->guide.candidates);
    const und_dynamics *dynamics = &context->sampler->dynamics;
    const size_t time_count = context->time_count;
    und_axis second_axis = *und_find_axis(stage->outputs, "time");
    second_axis.name = "time2";
    und_add_axis(stage->outputs, second_axis);

    bool has_exact = context->target_instants && !context->sampler->guide.model &&
                     dynamics->rotation == 0 &&
                     (dynamics->stochasticity == 1 || get_single_gaussian(&stage->setup));
    und_output output = {.name = "two_time_covariance",
                         .units = UND_DATA_UNITS "^2",
                         .long_name = "covariance between two times",
                         .axes = {"time", "time2", "dim"}};
    self->estimate = und_add_estimate(stage->outputs, output, has_exact);
    self->first_row =
        und_reserve_elements(&context->ensemble->state_row_count, time_count * dynamics->data->dim);
    self->first_comoment = und_reserve_elements(
        &context->ensemble->comoment_count, get_pair_index(time_count, 0) * dynamics->data->dim);
    *events = UND_RECORD_AT_RECORDED_TIMES;
    return true;
}

static void observe_two_time_covariance(const void *instance, const und_step_record *step_record)
{
    const two_time_recorder *self = instance;
    const und_tile *tile = &step_record->tile_context->tile;
    const size_t size = tile->dim * tile->width;
    double *history = step_record->tile_context->state + self->first_row * tile->width;
    memcpy(history + step_record->time_index * size, step_record->x, size * sizeof *history);
    und_comoments *sums = step_record->tile_context->accumulators.comoments + self->first_comoment +
                          get_pair_index(step_record->time_index, 0) * tile->dim;
    for (size_t row = 0; row < (step_record->time_index + 1) * tile->dim; row++)
        und_comoments_add(&sums[row], step_record->x + row % tile->dim * tile->width,
                          history + row * tile->width, tile->count);
}

/* Along each axis of a Gaussian, x over its standard deviation is an Ornstein-Uhlenbeck process. */
static double compute_gaussian_covariance(const und_mixture *gaussian, double stochasticity,
                                          const und_instant *s, const und_instant *t,
                                          size_t coordinate)
{
    double covariance = 0;
    for (size_t axis = 0; axis < gaussian->dim; axis++) {
        double axis_component =
            gaussian->axes ? gaussian->axes[axis * gaussian->dim + coordinate] : axis == coordinate;
        double std_s = hypot(s->alpha * sqrt(gaussian->variances[axis]), s->sigma);
        double std_t = hypot(t->alpha * sqrt(gaussian->variances[axis]), t->sigma);
        if (axis_component != 0 && std_s > 0)
            covariance += axis_component * axis_component * std_s * std_t *
                          pow(t->alpha * std_s / (s->alpha * std_t), stochasticity * stochasticity);
    }
    return covariance;
}

static double compute_exact_covariance(const und_recorder_context *context, size_t first_time_index,
                                       size_t second_time_index, size_t coordinate)
{
    const und_setup *setup = &context->stage->setup;
    bool is_ascending = context->target_instants[first_time_index].t <
                        context->target_instants[second_time_index].t;
    const und_instant *s =
        &context->target_instants[is_ascending ? first_time_index : second_time_index];
    const und_instant *t =
        &context->target_instants[is_ascending ? second_time_index : first_time_index];
    double stochasticity = context->sampler->dynamics.stochasticity;
    if (first_time_index == second_time_index)
        return und_compute_exact_variance(setup, s, coordinate);
    if (stochasticity == 1)
        return t->alpha / s->alpha * und_compute_exact_variance(setup, s, coordinate);
    return pow(und_data_get_unit_scale(setup->data, coordinate), 2) *
           compute_gaussian_covariance(get_single_gaussian(setup), stochasticity, s, t, coordinate);
}

static bool finish_two_time_covariance(const void *instance, const und_recorder_context *context)
{
    const two_time_recorder *self = instance;
    und_stage *stage = context->stage;
    const size_t dim = stage->setup.data->dim;
    const size_t count = self->estimate.value->count;
    const und_comoments *sums = context->ensemble->totals.comoments + self->first_comoment;
    und_estimate *estimates = und_take(stage->setup.arena, count, sizeof *estimates);
    double *exact = und_take(stage->setup.arena, count, sizeof *exact);
    for (size_t i = 0; i < count; i++) {
        size_t first_time_index = i / dim / context->time_count;
        size_t second_time_index = i / dim % context->time_count;
        size_t pair_index = first_time_index > second_time_index
                                ? get_pair_index(first_time_index, second_time_index)
                                : get_pair_index(second_time_index, first_time_index);
        estimates[i] = und_comoments_get_covariance(&sums[pair_index * dim + i % dim]);
        if (self->estimate.exact)
            exact[i] =
                compute_exact_covariance(context, first_time_index, second_time_index, i % dim);
    }
    return und_stage_write_estimates(stage, self->estimate, estimates, exact);
}

const und_recorder und_two_time_recorder = {
    .size = sizeof(two_time_recorder),
    .plan = plan_two_time_covariance,
    .observe = observe_two_time_covariance,
    .finish = finish_two_time_covariance,
};
