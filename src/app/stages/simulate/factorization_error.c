/* The cost of revealing several sites at once. A second copy of the sampler is forced to reveal the
 * symbols of a sequence from the data. The mean of log p(sequence) minus the log-probabilities that
 * it gave them is the KL divergence of the true paths from the sampler's, which bounds the KL
 * divergence of the data from the samples. With a learned model it includes the model's error. */
#include "app/stages/simulate/symbols.h"

#include <math.h>

typedef struct factorization_recorder {
    const und_sampler *sampler;
    const und_data *data;
    const und_symbol_distribution *distribution;
    size_t first_row; /* the sequence, the forced state, a row of evaluations, and the history */
    size_t moment;
    und_estimate_outputs estimate;
} factorization_recorder;

static bool plan_factorization_error(void *instance, const und_recorder_context *context,
                                     und_record_events *events)
{
    factorization_recorder *self = instance;
    const und_setup *setup = &context->stage->setup;
    const und_sampler *sampler = self->sampler = context->sampler;
    const und_time_grid *grid = &sampler->grid;
    if (!context->settings->factorization_error)
        return true;
    self->data =
        und_is_jump_process(setup->process) ? und_recorder_get_symbol_target(context) : nullptr;
    const char *requirement =
        !sampler->integrator.supports_forced_symbols
            ? "`process: masked` and an integrator whose order does not depend on sampled "
              "symbols: ancestral, tau_leaping, first_hitting, or unmask without `confidence`"
        : sampler->guide.model || grid->instants->alpha > 0 ||
                grid->instants[grid->step_count].sigma > 0
            ? "a reverse run from t = 1 to t = 0 without a guide"
        : !self->data ? "data whose sequences have known probabilities, and no `start`"
                      : nullptr;
    if (requirement)
        return und_refuse(setup, "record", "record.factorization_error = true needs %s",
                          requirement);
    if (!setup->rehearsal)
        self->distribution = und_data_get_symbol_distribution(self->data, setup->arena);
    self->estimate = und_stage_add_summary_estimate(
        context->stage, "factorization_error", "nats",
        "KL divergence of the true unmasking paths from the sampler's", false);
    self->moment = und_reserve_elements(&context->ensemble->moment_count, 1);
    self->first_row =
        und_reserve_elements(&context->ensemble->state_row_count,
                             2 * setup->data->dim + 1 + sampler->integrator.history_rows);
    *events = UND_RECORD_AT_EVERY_STEP;
    return true;
}

static void observe_factorization_error(const void *instance, const und_step_record *step_record)
{
    const factorization_recorder *self = instance;
    const und_sampler *sampler = self->sampler;
    und_tile tile = step_record->tile_context->tile;
    const size_t size = tile.dim * tile.width;
    double *sequence = step_record->tile_context->state + self->first_row * tile.width;
    double *x = sequence + size;
    tile.noise.key = und_noise_key_fork(tile.noise.key, "factorization", 0);
    if (step_record->grid_index == 0) {
        tile.noise.step = 0;
        tile.label = und_take(tile.scratch, tile.width, sizeof *tile.label);
        und_data_draw(self->data, &tile, sequence);
        und_process_sample_prior(sampler->dynamics.process, &tile, x);
        return;
    }
    const size_t index = step_record->grid_index - 1;
    const und_instant *from = &sampler->grid.instants[index];
    tile.noise.step = (uint32_t)index;
    und_step step = {.dynamics = &sampler->dynamics,
                     .tile = &tile,
                     .from = from,
                     .to = from + 1,
                     .h = from[1].t - from->t,
                     .index = index,
                     .count = sampler->grid.step_count,
                     .rows = tile.dim,
                     .size = size,
                     .x = x,
                     .evaluations = x + size,
                     .history = x + size + tile.width,
                     .error = step_record->tile_context->error,
                     .forced_symbols = sequence};
    if (!sampler->integrator.step(sampler->integrator.self, &step))
        und_callback_fail("%s", step.error->message);
    if (!step_record->is_last)
        return;
    double *excess = und_scratch(&tile, 1);
    self->distribution->compute_log_probability(self->distribution->self, &tile, sequence, excess);
    und_combine2(tile.width, 1, excess, -1, step.history + UND_LOG_PROBABILITY_ROW * tile.width,
                 excess);
    und_moments_add(&step_record->tile_context->accumulators.moments[self->moment], excess,
                    tile.count);
}

static bool finish_factorization_error(const void *instance, const und_recorder_context *context)
{
    const factorization_recorder *self = instance;
    und_estimate estimate = und_moments_get_mean(&context->ensemble->totals.moments[self->moment]);
    if (!isfinite(estimate.value)) /* the model gave a sequence probability 0 */
        estimate = (und_estimate){.value = INFINITY};
    return und_stage_write_estimates(context->stage, self->estimate, &estimate, nullptr);
}

const und_recorder und_factorization_error_recorder = {
    .size = sizeof(factorization_recorder),
    .plan = plan_factorization_error,
    .observe = observe_factorization_error,
    .finish = finish_factorization_error,
};
