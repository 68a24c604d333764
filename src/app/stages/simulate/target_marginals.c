/* The target distribution of a run's particles at each recorded time. */
#include "app/stages/simulate/recorded_times.h"
#include "lib/data/statistics.h"

#include <undiffuse/exponential.h>
#include <undiffuse/placeholder_data.h>

/* A run that starts from one observed state x* is a bridge from x* to the posterior, so its state
 * is a x* + b x_0 plus noise. The first two terms replace the data of `target_setup`. */
static void set_bridge_target(const und_sampler *sampler, und_setup *target_setup, und_instant *at)
{
    const size_t dim = target_setup->data->dim;
    und_tile tile = und_tile_new(target_setup->arena, dim, UND_LANES, (und_noise_key){{}});
    double *initial_state = und_scratch(&tile, dim);
    sampler->guide.enter(
        sampler->guide.self,
        &(und_step){.tile = &tile, .from = sampler->grid.instants, .x = initial_state});
    const und_posterior bridge = at->t < sampler->grid.instants->t
                                     ? und_exponential_posterior(sampler->grid.instants, at, 1)
                                     : (und_posterior){.state = 1};

    und_mixture *mixture =
        und_copy(target_setup->arena, target_setup->data->mixture, 1, sizeof *mixture);
    const size_t size = mixture->count * dim;
    double *means = und_take(target_setup->arena, size, sizeof *means);
    double *variances = und_take(target_setup->arena, size, sizeof *variances);
    for (size_t i = 0; i < size; i++)
        means[i] =
            bridge.state * initial_state[i % dim * UND_LANES] + bridge.clean * mixture->means[i];
    und_scale(size, bridge.clean * bridge.clean, mixture->variances, variances);
    mixture->means = means;
    mixture->variances = variances;

    und_data *data = und_data_with_mixture(target_setup->data, mixture, target_setup->arena);
    und_data_compute_statistics(data, target_setup->arena);
    target_setup->data = data;
    at->alpha = 1;
    at->sigma = bridge.std;
}

/* A forward run starts from the training set, and would not follow that set's p_t under the score
 * of another distribution. */
static const und_data *get_target_data(const und_sampler *sampler)
{
    const und_dynamics *dynamics = &sampler->dynamics;
    if (und_data_is_placeholder(dynamics->data))
        return nullptr;
    if (sampler->guide.model)
        return sampler->guide.posterior;
    if (dynamics->reverse)
        return und_population(dynamics->data);
    return dynamics->data->population && dynamics->model ? nullptr : dynamics->data;
}

/* There is no target for user-supplied initial states, for stopped particles, or for a drift
 * formula, which has no closed-form marginals. */
void und_recorder_plan_targets(und_recorder_context *context)
{
    const und_sampler *sampler = context->sampler;
    const und_setup *setup = &context->stage->setup;
    const und_data *start_data = sampler->start.explicit_states;
    const und_data *target = get_target_data(sampler);
    const bool has_exact_moments =
        und_has_gaussian_marginals(setup->process) || und_is_binomial_chain(setup->process);
    if (!target || sampler->stop || (start_data && !start_data->simulated) || !has_exact_moments)
        return;

    und_instant *target_instants =
        und_take(setup->arena, context->time_count, sizeof *target_instants);
    und_setup *target_setups = und_take(setup->arena, context->time_count, sizeof *target_setups);
    for (size_t time_index = 0; time_index < context->time_count; time_index++) {
        target_instants[time_index] =
            und_sampler_get_target_instant(sampler, context->grid_index[time_index]);
        target_setups[time_index] = *setup;
        target_setups[time_index].data = target;
        if (sampler->guide.enter && target != und_population(setup->data) &&
            target_instants[time_index].t > 0 && !setup->rehearsal)
            set_bridge_target(sampler, &target_setups[time_index], &target_instants[time_index]);
    }
    context->target_instants = target_instants;
    context->target_setups = target_setups;
}
