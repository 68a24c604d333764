#include "app/stages/pilot/bias_estimate.h"

#include "app/stages/pilot/assessment.h"
#include "app/stages/pilot/budget.h"

#include <math.h>

enum { REFINEMENT_FACTOR = 4, MAX_REFINEMENT = 128 };

bool und_can_estimate_bias(const und_sampler *sampler)
{
    return !und_is_chain(sampler->dynamics.process) &&
           sampler->grid.step_count <= UND_MAX_STEPS / 2;
}

bool und_should_estimate_bias(const und_pilot_problem *problem, const und_stage *stage,
                              const und_sampler *sampler)
{
    if (!und_can_estimate_bias(sampler) || sampler->integrator.adaptive)
        return false;
    return isinf(und_pilot_problem_get_order(problem, sampler)) ||
           und_is_grid_pair_within_budget(problem, stage, sampler);
}

static und_estimate_outputs declare_bias(const und_output *estimate, und_stage *stage)
{
    und_output output = *estimate;
    output.name = und_format(stage->setup.arena, "%s_bias", estimate->name);
    output.long_name =
        und_format(stage->setup.arena, "discretization bias of %s", estimate->long_name);
    output.headline = false;
    return und_add_estimate(stage->outputs, output, false);
}

und_bias_outputs und_declare_bias_outputs(const und_pilot_problem *problem, und_stage *stage)
{
    const und_quantity_list *quantities = &problem->quantities;
    und_bias_outputs outputs = {
        .means = und_alloc(stage->setup.arena, quantities->count, sizeof(und_estimate_outputs)),
        .variances = und_alloc(stage->setup.arena, quantities->count, sizeof(und_estimate_outputs)),
    };
    for (size_t i = 0; i < quantities->count; i++) {
        outputs.means[i] = declare_bias(quantities->items[i].mean, stage);
        if (quantities->items[i].variance)
            outputs.variances[i] = declare_bias(quantities->items[i].variance, stage);
    }
    return outputs;
}

/* Tries increasing refinements on the first batch, then completes the last pair. Returns nullptr on
 * failure. */
static const und_row_bias *measure_biases(const und_pilot_problem *problem, const und_stage *stage,
                                          const und_sampler *sampler, und_arena *arena)
{
    const size_t min_count = und_grid_pair_get_min_particle_count(problem, sampler);
    const size_t last_batch = UND_PAIR_BATCH_COUNT - 1;
    for (size_t refinement = 2;; refinement *= REFINEMENT_FACTOR) {
        const size_t next_refinement = REFINEMENT_FACTOR * refinement;
        const bool is_last =
            next_refinement > MAX_REFINEMENT ||
            next_refinement * sampler->grid.step_count > UND_MAX_STEPS / 2 ||
            und_get_batch_particle_count(stage, sampler, next_refinement, last_batch) < min_count;
        und_grid_pair *pair = und_grid_pair_create(problem, stage, sampler, refinement, arena);
        if (!pair || !und_grid_pair_extend(
                         pair, und_get_batch_particle_count(stage, sampler, refinement, 0)))
            return nullptr;
        if (!is_last && und_is_reference_too_coarse(pair))
            continue;
        const size_t count = und_get_batch_particle_count(stage, sampler, refinement, last_batch);
        return und_grid_pair_extend(pair, count) ? pair->biases : nullptr;
    }
}

static bool write_quantity(und_stage *stage, und_estimate_outputs mean,
                           und_estimate_outputs variance, const und_row_bias *rows)
{
    const size_t count = mean.value->count;
    und_estimate *estimates = und_take(stage->setup.arena, 2 * count, sizeof *estimates);
    for (size_t i = 0; i < count; i++) {
        estimates[i] = rows[i].mean_bias;
        estimates[count + i] = rows[i].variance_bias;
    }
    return und_stage_write_estimates(stage, mean, estimates, nullptr) &&
           (!variance.value ||
            und_stage_write_estimates(stage, variance, estimates + count, nullptr));
}

bool und_write_bias_outputs(und_bias_outputs outputs, const und_pilot_problem *problem,
                            und_stage *stage, const und_sampler *sampler,
                            const und_row_bias *biases)
{
    const und_quantity_list *quantities = &problem->quantities;
    if (!outputs.means)
        return true;
    und_arena *arena = und_arena_new();
    if (isinf(und_pilot_problem_get_order(problem, sampler)))
        biases = und_alloc(arena, quantities->row_count, sizeof *biases);
    if (!biases)
        biases = measure_biases(problem, stage, sampler, arena);
    bool ok = biases != nullptr;
    for (size_t i = 0; ok && i < quantities->count; i++)
        ok = write_quantity(stage, outputs.means[i], outputs.variances[i],
                            biases + quantities->items[i].first_row);
    und_arena_free(arena);
    return ok;
}
