/* Records the entropy of p_t and its production by the forward process (Seifert 2005). With
 * a = G G^T and the probability-flow velocity v, the production rate is 2 E[v^T a^-1 v]. */
#include "app/stages/simulate/lane_algebra.h"
#include "app/stages/simulate/mean_output.h"

#include <math.h>

/* In nats. In equilibrium the production is only the model's numerical error, which need not be
 * resolved. */
static constexpr double min_production_scale = 1e-2;

typedef struct entropy_recorder {
    const und_measurements *measurements;
    const und_process *process;
    double log_unit_volume;
    size_t first_row; /* in the state: the production, then the previous rate */
    und_mean_output entropy, rate, production;
} entropy_recorder;

static bool plan_entropy(void *instance, const und_recorder_context *context,
                         und_record_events *events)
{
    entropy_recorder *self = instance;
    const und_time_grid *grid = &context->sampler->grid;
    self->measurements = context->measurements;
    if (self->measurements->entropy_conflict)
        und_add_attribute(context->stage->outputs, "entropy_omitted_for",
                          self->measurements->entropy_conflict);
    if (!self->measurements->has_entropy)
        return true;
    self->process = context->sampler->dynamics.process;
    self->log_unit_volume = und_compute_log_unit_volume(context->sampler->dynamics.data);
    self->first_row = und_reserve_elements(&context->ensemble->state_row_count, 2);
    und_output output = {
        .name = "entropy", .units = "nats", .long_name = "differential entropy", .axes = {"time"}};
    if (self->measurements->model->has_log_density)
        self->entropy = und_mean_output_declare(context, output, (und_quantity){});
    output.name = "entropy_production";
    output.long_name = "entropy produced since the start of the run";
    self->production = und_mean_output_declare(
        context, output, (und_quantity){.order = 2, .min_scale = min_production_scale});
    output.name = "entropy_production_rate";
    output.long_name = "rate of entropy production";
    output.units = "nats / " UND_TIME_UNITS;
    const double span = fabs(grid->instants[grid->step_count].t - grid->instants[0].t);
    self->rate = und_mean_output_declare(context, output,
                                         (und_quantity){.min_scale = min_production_scale / span});
    *events = UND_RECORD_AT_EVERY_STEP;
    return true;
}

/* Sets rate[width] from v = f - (div a + a s) / 2. */
static void compute_matrix_rate(const und_process *process, const und_tile *tile, const double *x,
                                const double *score, double *velocity, double *rate)
{
    const double *g = und_process_evaluate_diffusion(process, tile, x);
    double *flux = und_scratch(tile, tile->dim);
    process->diffusion(process->self, tile, x, (und_diffusion_terms){.divergence = flux});
    und_add_covariance_product(process, tile, g, 1, score, flux);
    und_combine2(tile->dim * tile->width, 1, velocity, -0.5, flux, velocity);
    und_compute_inverse_covariance_form(process, tile, g, velocity, rate);
    und_scale(tile->width, 2, rate, rate);
}

static void compute_rate(const und_process *process, und_tile *tile, const und_instant *at,
                         const double *x, const double *score, double *rate)
{
    const size_t size = tile->dim * tile->width;
    double *velocity = und_scratch(tile, tile->dim);
    const und_dynamics forward = {.process = process, .stochasticity = 1};
    und_drift(&(und_step){.dynamics = &forward, .tile = tile, .rows = tile->dim, .size = size}, at,
              x, velocity);
    if (und_has_diffusion_matrix(process)) {
        compute_matrix_rate(process, tile, x, score, velocity, rate);
        return;
    }
    und_combine2(size, 1, velocity, -at->g_squared / 2, score, velocity);
    und_compute_lane_dots(tile->dim, tile->width, velocity, velocity, rate);
    /* Where a linear schedule starts with g = 0, v vanishes like g^2. */
    const bool is_at_rest = at->g_squared == 0 && und_is_linear_sde(process) && at->alpha_rate == 0;
    und_scale(tile->width, is_at_rest ? 0 : 2 / at->g_squared, rate, rate);
}

static bool measure_entropy(const void *instance, const und_step_record *step_record)
{
    const entropy_recorder *self = instance;
    und_tile *tile = &step_record->tile_context->tile;
    const bool records_entropy =
        self->entropy.estimate.value && step_record->time_index != UND_UNSET;
    double *score = und_scratch(tile, tile->dim);
    double *entropy = und_scratch(tile, 1), *rate = und_scratch(tile, 1);
    double *production = step_record->tile_context->state + self->first_row * tile->width;
    und_measurements_evaluate_model(
        self->measurements, tile, step_record->at, UND_SCORE,
        (und_query){.x = step_record->normalized_x,
                    .out = score,
                    .log_density = records_entropy ? entropy : nullptr});
    compute_rate(self->process, tile, step_record->at, step_record->normalized_x, score, rate);
    if (!isfinite(rate[0]))
        return und_fail(step_record->tile_context->error, UND_FAILED,
                        "entropy_production_rate is not finite at t = %g; it needs a finite drift "
                        "and finite, nonzero noise in every direction, so change t_start, t_end or "
                        "the diffusion",
                        step_record->at->t);
    und_accumulate_integrals(step_record, 1, rate, production);
    for (size_t lane = 0; records_entropy && lane < tile->width; lane++)
        entropy[lane] = self->log_unit_volume - entropy[lane];
    return (!records_entropy || und_mean_output_add(&self->entropy, step_record, entropy)) &&
           und_mean_output_add(&self->rate, step_record, rate) &&
           und_mean_output_add(&self->production, step_record, production);
}

static bool finish_entropy(const void *instance, const und_recorder_context *context)
{
    const entropy_recorder *self = instance;
    return (!self->entropy.estimate.value || und_mean_output_write(&self->entropy, context)) &&
           und_mean_output_write(&self->rate, context) &&
           und_mean_output_write(&self->production, context);
}

const und_recorder und_entropy_recorder = {
    .size = sizeof(entropy_recorder),
    .runs_in_trials = true,
    .plan = plan_entropy,
    .measure = measure_entropy,
    .finish = finish_entropy,
};
