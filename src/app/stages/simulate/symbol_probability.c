/* The distribution of each site's symbol at the recorded times. For a categorical process in
 * continuous time it replaces the moments and histograms, since symbols have no order. */
#include "app/stages/simulate/symbols.h"

#include <string.h>

typedef struct symbol_recorder {
    size_t value_count; /* K, and one more for a mask */
    size_t first_sum;
    und_estimate_outputs probability;
} symbol_recorder;

const und_data *und_recorder_get_symbol_target(const und_recorder_context *context)
{
    const size_t max_row_values = 1 << 20;
    const und_sampler *sampler = context->sampler;
    const und_data *data = sampler->guide.model        ? sampler->guide.posterior
                           : sampler->dynamics.reverse ? und_population(sampler->dynamics.data)
                                                       : sampler->dynamics.data;
    if (!data || data->population || sampler->start.explicit_states)
        return nullptr;
    return data->symbol_distribution || (und_data_has_symbol_distribution(data) &&
                                         data->count * data->dim <= max_row_values)
               ? data
               : nullptr;
}

static bool check_record_settings(const und_recorder_context *context)
{
    const und_setup *setup = &context->stage->setup;
    und_record_settings *settings = context->settings;
    const und_node *record = und_node_get(setup->node, "record");
    const und_node *marginals = settings->marginals;
    const bool has_marginals =
        marginals && !(marginals->kind == UND_SCALAR && strcmp(marginals->text, "false") == 0);
    settings->quadratic_variation &= und_node_get(record, "quadratic_variation") != nullptr;
    const char *key = has_marginals                   ? "marginals"
                      : settings->two_time_covariance ? "two_time_covariance"
                      : settings->quadratic_variation ? "quadratic_variation"
                                                      : nullptr;
    return !key || und_node_refuse(und_node_get(record, key), setup->error,
                                   "record.%s needs real states, but the process is categorical; "
                                   "remove it, and use symbol_probability and jump_count",
                                   key);
}

static void add_symbol_axis(und_stage *stage, size_t value_count)
{
    const und_data *data = stage->setup.data;
    const char **labels = nullptr;
    if (data->symbol_names) {
        labels = (const char **)und_take(stage->setup.arena, value_count, sizeof *labels);
        for (size_t k = 0; k < value_count; k++)
            labels[k] =
                k < data->symbol_count ? data->symbol_names[k] : "\u2588"; /* a full block */
    }
    und_add_axis(stage->outputs, (und_axis){.name = "symbol",
                                            .units = "1",
                                            .long_name = "symbol",
                                            .length = value_count,
                                            .labels = labels});
}

static bool plan_symbols(void *instance, const und_recorder_context *context,
                         und_record_events *events)
{
    symbol_recorder *self = instance;
    und_stage *stage = context->stage;
    const und_process *process = stage->setup.process;
    if (!und_is_jump_process(process))
        return true;
    if (!check_record_settings(context))
        return false;
    const size_t symbol_count = und_process_get_symbol_count(process);
    self->value_count = symbol_count + und_has_mask_symbol(process);
    und_stage_add_dim_axis(stage);
    add_symbol_axis(stage, self->value_count);
    und_add_attribute(stage->outputs, "symbol_count",
                      und_format(stage->setup.arena, "%zu", symbol_count));
    /* A guide may reveal sites ahead of the schedule. */
    self->probability =
        und_add_estimate(stage->outputs,
                         (und_output){.name = "symbol_probability",
                                      .long_name = "probability of a symbol at a site",
                                      .axes = {"time", "dim", "symbol"}},
                         und_recorder_get_symbol_target(context) && !context->sampler->guide.model);
    const size_t count = self->probability.value->count;
    self->first_sum = und_reserve_elements(&context->ensemble->sum_count, count);
    context->ensemble->scratch_bytes += und_estimate_symbol_query_bytes(&stage->setup);
    stage->memory_bytes += 3.0 * (double)count * sizeof(double);
    *events = UND_RECORD_AT_RECORDED_TIMES;
    return true;
}

static void observe_symbols(const void *instance, const und_step_record *step_record)
{
    const symbol_recorder *self = instance;
    const und_tile *tile = &step_record->tile_context->tile;
    double *counts = step_record->tile_context->accumulators.sums + self->first_sum +
                     step_record->time_index * tile->dim * self->value_count;
    for (size_t site = 0; site < tile->dim; site++, counts += self->value_count)
        for (size_t lane = 0; lane < tile->count; lane++) {
            const double x = step_record->x[site * tile->width + lane];
            if (x >= 0 && x < (double)self->value_count)
                counts[(size_t)x]++;
            else
                und_callback_fail(
                    "particle %zu has the value %g at site %zu, which is not a symbol",
                    (size_t)tile->noise.particle + lane, x, site);
        }
}

static const double *compute_exact_probabilities(const symbol_recorder *self,
                                                 const und_recorder_context *context)
{
    const und_setup *setup = &context->stage->setup;
    const size_t symbol_count = und_process_get_symbol_count(setup->process);
    const double *marginals =
        und_data_get_symbol_distribution(und_recorder_get_symbol_target(context), setup->arena)
            ->marginals;
    double *exact = und_take(setup->arena, self->probability.value->count, sizeof *exact);
    double *out = exact;
    for (size_t time_index = 0; time_index < context->time_count; time_index++) {
        const und_instant *at = &context->sampler->grid.instants[context->grid_index[time_index]];
        for (size_t site = 0; site < setup->data->dim; site++)
            for (size_t k = 0; k < self->value_count; k++)
                *out++ = (k < symbol_count ? at->alpha * marginals[site * symbol_count + k] : 0) +
                         at->sigma * und_categorical_get_stationary(setup->process, k);
    }
    return exact;
}

static bool finish_symbols(const void *instance, const und_recorder_context *context)
{
    const symbol_recorder *self = instance;
    const und_setup *setup = &context->stage->setup;
    const size_t count = self->probability.value->count;
    double *values = und_take(setup->arena, count, sizeof *values);
    double *se = und_take(setup->arena, count, sizeof *se);
    for (size_t i = 0; i < count; i++) {
        const und_estimate estimate =
            und_estimate_proportion(context->ensemble->totals.sums[self->first_sum + i],
                                    (double)context->sampler->particle_count);
        values[i] = estimate.value;
        se[i] = estimate.se;
    }
    return und_write_estimate(self->probability, values, se,
                              self->probability.exact ? compute_exact_probabilities(self, context)
                                                      : nullptr,
                              setup->error);
}

const und_recorder und_symbol_probability_recorder = {
    .size = sizeof(symbol_recorder),
    .plan = plan_symbols,
    .observe = observe_symbols,
    .finish = finish_symbols,
};
