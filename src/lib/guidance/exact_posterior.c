/* Finds the exact posteriors of the data, which the results are compared with, and of the model,
 * which is sampled. */
#include "lib/guidance/guidance.h"

static const double *read_shared_observation(const und_evidence *evidence, const und_setup *setup)
{
    if (evidence->observe && !evidence->has_one_observation)
        return nullptr;
    double *observation = und_alloc(setup->arena, evidence->rows + 1, sizeof *observation);
    if (!evidence->observe)
        return observation;
    const und_tile tile =
        und_tile_new(setup->arena, setup->data->dim, UND_LANES, (und_noise_key){{}});
    double *rows = und_scratch(&tile, evidence->rows);
    evidence->observe(evidence->self, &tile, rows);
    for (size_t j = 0; j < evidence->rows; j++)
        observation[j] = rows[j * UND_LANES];
    return observation;
}

/* Returns the distribution whose exact score the model computes, or nullptr. */
static const und_data *get_model_distribution(const und_setup *setup)
{
    const und_data *population = und_population(setup->data);
    const und_model *model = setup->model;
    const und_mixture *mixture = und_model_get_mixture(model);
    if (mixture)
        return mixture == population->mixture
                   ? population
                   : und_data_with_mixture(setup->data, mixture, setup->arena);
    if (!model->is_empirical)
        return model->is_exact ? population : nullptr;
    und_data *rows = und_copy(setup->arena, setup->data, 1, sizeof *rows);
    rows->mixture = nullptr;
    rows->draw = nullptr;
    return rows;
}

/* Sets *conditional to nullptr if there is no closed form. */
static bool condition_prior(const und_conditioning_problem *problem, const und_setup *setup,
                            bool is_placeholder, const und_conditional **conditional)
{
    *conditional = nullptr;
    if (!problem->prior || !und_can_condition(problem))
        return true;
    und_conditional *result = und_alloc(setup->arena, 1, sizeof *result);
    if (is_placeholder) {
        *result = (und_conditional){.mean = setup->data->mean,
                                    .variance = setup->data->variance,
                                    .mixture = problem->prior->mixture};
        *conditional = result;
        return true;
    }
    const und_conditioning_status status = und_condition(problem, result);
    if (status == UND_CONDITIONED)
        *conditional = result;
    return status == UND_CONDITIONED || status == UND_NO_CLOSED_FORM ||
           und_refuse(setup, nullptr, "%s, so there is no posterior; change the guide's likelihood",
                      status == UND_ZERO_EVIDENCE
                          ? "r is 0 or undefined at every tested point of the distribution"
                          : "the integral of p(x) r(x) is infinite");
}

bool und_guidance_find_conditionals(und_guidance_context *self, const und_setup *setup,
                                    und_guide *guide)
{
    const und_data *population = und_population(setup->data);
    const und_data *model_distribution = get_model_distribution(setup);
    self->observation = read_shared_observation(&self->evidence, setup);
    und_conditioning_problem problem = {model_distribution, &self->evidence, self->observation,
                                        setup->arena};
    /* In a dry run, only a distribution that the data plugin defines has its final values. */
    const bool is_data_defined = population->mixture || population->log_density;
    const bool is_model_data = model_distribution == population && is_data_defined;
    if (!condition_prior(&problem, setup, setup->rehearsal && !is_model_data, &self->conditional))
        return false;
    if (!self->observation)
        return true;

    const und_conditional *reference = self->conditional;
    if (is_data_defined && !is_model_data) {
        problem.prior = population;
        if (!condition_prior(&problem, setup, false, &reference))
            return false;
    }
    guide->model_log_evidence = self->conditional ? &self->conditional->log_evidence : nullptr;
    guide->data_log_evidence = reference ? &reference->log_evidence : nullptr;
    if (reference && !guide->posterior)
        guide->posterior = und_conditional_create_data(reference, &problem);
    return true;
}
