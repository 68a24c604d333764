/* A Gaussian mixture fitted to the training data, with its exact score. */
#include <undiffuse/mixture_fit.h>
#include <undiffuse/plugin.h>

#include <math.h>

enum { MAX_COMPONENTS = 1 << 16 };

typedef struct gmm {
    size_t component_count;
    und_mixture mixture;
} gmm;

/* Stands in for the fit in a dry run. */
static und_mixture create_placeholder(const gmm *self, const und_setup *setup, double variance)
{
    const size_t dim = setup->data->dim;
    /* An unknown count may exceed 1, which the `exact` integrator must know. */
    const size_t count = self->component_count == 1 ? 1 : 2;
    double *weights = und_take(setup->arena, count, sizeof *weights);
    double *variances = und_take(setup->arena, count * dim, sizeof *variances);
    und_fill(count, 1 / (double)count, weights);
    und_fill(count * dim, variance, variances);
    return (und_mixture){.dim = dim,
                         .count = count,
                         .weights = weights,
                         .means = und_alloc(setup->arena, count * dim, sizeof(double)),
                         .variances = variances,
                         .is_quadrature = true};
}

static bool create_gmm(void *fields, const und_setup *setup, und_model *model)
{
    gmm *self = fields;
    if (!und_has_gaussian_marginals(setup->process))
        return und_refuse(setup, nullptr,
                          "model = gmm requires a linear process or a Gaussian chain; change the "
                          "process");
    const und_fit_rows rows = und_fit_rows_read(setup, setup->arena);
    const size_t max_count = self->component_count == UND_UNSET
                                 ? und_mixture_fit_get_max_components(rows.count, rows.dim)
                                 : self->component_count;
    if (max_count > rows.count)
        return und_refuse(setup, "components",
                          "components = %zu exceeds the %zu training rows; lower components",
                          max_count, rows.count);
    if (!und_check_memory(und_mixture_fit_estimate_bytes(rows.count, rows.dim, max_count),
                          "fitting the mixture", setup->error))
        return false;
    double log_likelihood;
    if (setup->rehearsal) {
        self->mixture = create_placeholder(self, setup, rows.min_variance);
    } else {
        self->mixture =
            und_mixture_fit(&rows, self->component_count, false, &log_likelihood, setup->arena);
        self->component_count = self->mixture.count;
    }
    if (!und_mixture_model(&self->mixture, setup, model))
        return false;
    /* A lower bound that is also known in a dry run, so that both plan the same grid. */
    model->smallest_scale = sqrt(rows.min_variance);
    return true;
}

static const und_param gmm_params[] = {
    {.key = "components",
     .type = UND_COUNT,
     .offset = offsetof(gmm, component_count),
     .bounds = UND_POSITIVE,
     .max = MAX_COMPONENTS,
     .help = "the number of Gaussians; by default the best in cross-validation, up to 64"},
    {},
};

const und_plugin undiffuse_plugin = {
    .abi_version = UND_ABI_VERSION,
    .kind = UND_MODEL,
    .name = "gmm",
    .summary = "the score of a Gaussian mixture fitted to the training data",
    .params = gmm_params,
    .size = sizeof(gmm),
    .create.model = create_gmm,
};
