/* The Gaussian with the data's mean and covariance, whose denoiser is the best linear one. */
#include <undiffuse/mixture.h>
#include <undiffuse/plugin.h>

#include <float.h>

static bool has_coordinate_axes(const und_mixture *gaussian)
{
    size_t nonzero_count = 0;
    for (size_t i = 0; !gaussian->rank && gaussian->axes && i < gaussian->dim * gaussian->dim; i++)
        nonzero_count += gaussian->axes[i] != 0;
    return nonzero_count == gaussian->dim;
}

static void fit_gaussian(const und_data *data, und_arena *arena, und_mixture *gaussian)
{
    *gaussian = und_gaussian_fit(data, arena);
    if (has_coordinate_axes(gaussian)) {
        gaussian->variances = data->variance;
        gaussian->axes = nullptr;
        return;
    }
    /* Where the covariance is singular, rounding leaves variances of either sign. */
    double *variances = und_copy(arena, gaussian->variances, data->dim, sizeof *variances);
    for (size_t i = 1; i < data->dim; i++)
        if (variances[i] < DBL_EPSILON * variances[0])
            variances[i] = 0;
    gaussian->variances = variances;
}

/* Returns whether the fit is cheap enough for a dry run, so that planning can use its result. */
static bool is_cheap_to_fit(const und_data *data)
{
    const double max_products = 1e9, max_dim = 100;
    double dim = (double)data->dim;
    return data->read && dim <= max_dim && (double)data->count * dim * dim <= max_products;
}

static bool create_wiener(void *self, const und_setup *setup, und_model *model)
{
    static const double unit_weight = 1;
    const und_data *data = setup->data;
    if (!und_check_memory(und_gaussian_fit_estimate_bytes(data), "the covariance of this data",
                          setup->error))
        return false;

    und_mixture *gaussian = self;
    const double *zeros = und_alloc(setup->arena, data->dim, sizeof *zeros);
    *gaussian = (und_mixture){
        .dim = data->dim, .count = 1, .weights = &unit_weight, .means = zeros, .variances = zeros};
    if (!setup->rehearsal || is_cheap_to_fit(data))
        fit_gaussian(data, setup->arena, gaussian);
    if (!und_mixture_model(gaussian, setup, model))
        return false;
    /* No direction is narrower than data->smallest_scale, which is also known in a dry run. */
    if (!is_cheap_to_fit(data))
        model->smallest_scale = data->smallest_scale;
    return true;
}

const und_plugin undiffuse_plugin = {
    .abi_version = UND_ABI_VERSION,
    .kind = UND_MODEL,
    .name = "wiener",
    .summary = "the score of the Gaussian with the data's mean and covariance",
    .size = sizeof(und_mixture),
    .create.model = create_wiener,
};
