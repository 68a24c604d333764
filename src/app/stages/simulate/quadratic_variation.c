/* The sum of squared increments along each path, over all coordinates. */
#include "app/sampler/exact_marginals.h"
#include "app/stages/simulate/recorder.h"

#include <math.h>
#include <string.h>

typedef struct quadratic_variation_recorder {
    size_t first_row; /* in the state: the running sum, then the previous x */
    size_t first_moment;
    und_estimate_outputs estimate;
} quadratic_variation_recorder;

/* The small-step limit is known for additive noise in continuous time, unless g diverges. */
static bool has_small_step_limit(const und_sampler *sampler)
{
    const und_time_grid *grid = &sampler->grid;
    bool is_finite = isfinite(grid->instants[0].g_squared) &&
                     isfinite(grid->instants[grid->step_count].g_squared);
    return !sampler->stop && !sampler->guide.correct && !und_is_chain(sampler->dynamics.process) &&
           !und_has_diffusion_matrix(sampler->dynamics.process) && !sampler->integrator.own_noise &&
           (is_finite || sampler->dynamics.stochasticity == 0);
}

static bool plan_quadratic_variation(void *instance, const und_recorder_context *context,
                                     und_record_events *events)
{
    quadratic_variation_recorder *self = instance;
    if (context->sampler->guide.candidates > 1) /* a resampling jump is not a path increment */
        context->settings->quadratic_variation = false;
    /* An adaptive run's grid holds only the recorded times, so the sum over it is not meaningful.
     */
    const und_node *record_node = und_node_get(context->stage->setup.node, "record");
    if (context->sampler->integrator.adaptive && !und_node_get(record_node, "quadratic_variation"))
        context->settings->quadratic_variation = false;
    if (!context->settings->quadratic_variation)
        return true;
    und_output output = {.name = "quadratic_variation",
                         .units = UND_DATA_UNITS "^2",
                         .long_name = "sum of squared increments",
                         .axes = {"time"},
                         .headline = true};
    self->estimate =
        und_add_estimate(context->stage->outputs, output, has_small_step_limit(context->sampler));
    if (self->estimate.exact)
        self->estimate.exact->long_name = UND_STEP_LIMIT_PREFIX "the sum of squared increments";
    self->first_row =
        und_reserve_elements(&context->ensemble->state_row_count, 1 + context->ensemble->dim);
    self->first_moment =
        und_reserve_elements(&context->ensemble->moment_count, context->time_count);
    *events = UND_RECORD_AT_EVERY_STEP;
    return true;
}

UND_VECTORISED static void add_increments(size_t dim, size_t width, const double *restrict x,
                                          double *restrict previous, double *restrict sum)
{
    for (size_t row = 0; row < dim * width; row += width)
        for (size_t lane = 0; lane < width; lane++) {
            double increment = x[row + lane] - previous[row + lane];
            sum[lane] += increment * increment;
            previous[row + lane] = x[row + lane];
        }
}

static void observe_quadratic_variation(const void *instance, const und_step_record *step_record)
{
    const quadratic_variation_recorder *self = instance;
    const und_tile *tile = &step_record->tile_context->tile;
    double *sum = step_record->tile_context->state + self->first_row * tile->width;
    double *previous = sum + tile->width;
    if (step_record->grid_index == 0)
        memcpy(previous, step_record->x, tile->dim * tile->width * sizeof *previous);
    else
        add_increments(tile->dim, tile->width, step_record->x, previous, sum);
    if (step_record->time_index != UND_UNSET)
        und_moments_add(&step_record->tile_context->accumulators
                             .moments[self->first_moment + step_record->time_index],
                        sum, tile->count);
}

/* Computes lambda^2 times the integral of g^2, summed over the coordinates. */
static void compute_small_step_limit(const und_recorder_context *context, double *limit)
{
    const und_dynamics dynamics = context->sampler->dynamics;
    const und_instant *at = context->sampler->grid.instants;
    double rate = 0;
    for (size_t i = 0; i < dynamics.data->dim; i++)
        rate += pow(dynamics.stochasticity * und_data_get_unit_scale(dynamics.data, i), 2);

    for (size_t time_index = 0; rate > 0 && time_index < context->time_count; time_index++)
        limit[time_index] =
            rate * und_process_integrate_g_squared(dynamics.process, at[0].t,
                                                   at[context->grid_index[time_index]].t);
}

static bool finish_quadratic_variation(const void *instance, const und_recorder_context *context)
{
    const quadratic_variation_recorder *self = instance;
    double *limit = und_alloc(context->stage->setup.arena, context->time_count, sizeof *limit);
    if (self->estimate.exact)
        compute_small_step_limit(context, limit);
    return und_stage_write_moments(context->stage, self->estimate, und_moments_get_mean,
                                   context->ensemble->totals.moments + self->first_moment, limit);
}

const und_recorder und_quadratic_variation_recorder = {
    .size = sizeof(quadratic_variation_recorder),
    .plan = plan_quadratic_variation,
    .observe = observe_quadratic_variation,
    .finish = finish_quadratic_variation,
};
