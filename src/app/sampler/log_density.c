#include "app/sampler/log_density.h"

#include "app/sampler/defaults.h"

/* The density of the mixture without noise, independent of the process. */
static bool create_mixture_density(const und_mixture *mixture, const und_setup *setup,
                                   und_log_density_function *density)
{
    static const und_process placeholder_process = {
        .properties = {.state_space = UND_REAL_STATE, .has_gaussian_marginals = true}};
    und_setup mixture_setup = *setup;
    mixture_setup.process = &placeholder_process;
    *density = (und_log_density_function){.at.alpha = 1};
    return und_mixture_model(mixture, &mixture_setup, &density->model);
}

bool und_log_density_init_prior(const und_initial_distribution *start, const und_setup *setup,
                                und_log_density_function *density)
{
    if (start->gaussian)
        return create_mixture_density(start->gaussian, setup, density);

    *density = (und_log_density_function){.at = start->at};
    if (setup->model && setup->model->is_exact && setup->model->has_log_density) {
        density->model = *setup->model;
        return true;
    }
    const und_node *spec = und_choose_exact_model(setup);
    und_error cause = {};
    und_setup model_setup = *setup;
    model_setup.error = &cause;
    model_setup.model = nullptr;
    if (und_make(&model_setup, UND_MODEL, &spec, &density->model) && density->model.has_log_density)
        return true;
    return und_refuse(setup, "prior",
                      "prior = exact needs a log-density from the %s model, which is unavailable "
                      "here%s%s; use `prior: %s`",
                      und_node_type(spec), *cause.message ? ": " : "", cause.message,
                      und_has_gaussian_marginals(setup->process) ? "matched" : "standard");
}

bool und_log_density_init_data(const und_setup *setup, und_log_density_function *density)
{
    const und_data *data = setup->data;
    *density = (und_log_density_function){.data = data};
    return data->log_density ||
           (data->mixture && create_mixture_density(data->mixture, setup, density) &&
            density->model.smallest_scale > 0);
}

void und_log_density_evaluate(const und_log_density_function *density, und_tile *tile,
                              const double *x, double *out)
{
    if (density->data) {
        density->data->log_density(density->data->self, tile, x, out);
        return;
    }
    und_query query = {.x = x, .out = und_scratch(tile, tile->dim), .log_density = out};
    und_model_blend(&density->model, tile, &density->at, und_blend_of(UND_SCORE, &density->at),
                    query);
}
