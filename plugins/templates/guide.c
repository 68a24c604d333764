/* Multiplies the model by r(x) = exp(tilt x1). Completing the square shows that the tilted score
 * is exactly s(x + sigma^2 c) + c, where c is tilt / alpha along the first coordinate. */
#include <undiffuse/mixture.h>
#include <undiffuse/plugin.h>

#include <math.h>

typedef struct tilt_guide {
    double tilt;
    const und_model *base;
    und_model tilted;
} tilt_guide;

/* The denoiser is the base model's at the shifted point, so only the score term is corrected. */
static void evaluate_tilted_model(const void *self, const und_tile *tile, const und_query *query)
{
    const tilt_guide *guide = self;
    double *x = und_copy(tile->scratch, query->x, tile->dim * tile->width, sizeof *x);
    for (size_t lane = 0; lane < tile->width; lane++)
        x[lane] += tile->sigma[lane] * tile->sigma[lane] * guide->tilt / tile->alpha[lane];

    und_query shifted = *query;
    shifted.x = x;
    und_model_evaluate(guide->base, tile, &shifted);
    for (size_t lane = 0; lane < tile->width; lane++)
        query->out[lane] += query->score_weight[lane] * guide->tilt / tile->alpha[lane];
}

/* Tilting shifts a Gaussian by tilt times the first column of its covariance, and multiplies its
 * weight by exp(tilt mean + tilt^2 variance / 2) in the first coordinate. */
static const und_mixture *tilt_mixture(const und_mixture *prior, double tilt, und_arena *arena)
{
    const size_t dim = prior->dim;
    double *means = und_copy(arena, prior->means, prior->count * dim, sizeof *means);
    double *weights = und_take(arena, prior->count, sizeof *weights);
    double max_log_weight = -INFINITY, total_weight = 0;
    for (size_t k = 0; k < prior->count; k++) {
        const double *variances = prior->variances + k * dim;
        double *mean = means + k * dim;
        if (!prior->axes)
            mean[0] += tilt * variances[0];
        for (size_t j = 0; prior->axes && j < dim; j++) {
            const double *axis = prior->axes + (k * dim + j) * dim;
            und_combine2(dim, 1, mean, tilt * variances[j] * axis[0], axis, mean);
        }
        weights[k] = log(prior->weights[k]) + tilt * (prior->means[k * dim] + mean[0]) / 2;
        max_log_weight = fmax(max_log_weight, weights[k]);
    }
    for (size_t k = 0; k < prior->count; k++)
        total_weight += weights[k] = exp(weights[k] - max_log_weight);
    und_scale(prior->count, 1 / total_weight, weights, weights);

    und_mixture *posterior = und_copy(arena, prior, 1, sizeof *prior);
    posterior->means = means;
    posterior->weights = weights;
    return posterior;
}

static bool create_guide(void *fields, const und_setup *setup, und_guide *guide)
{
    tilt_guide *self = fields;
    if (!und_is_linear_sde(setup->process) || !setup->model->evaluate)
        return und_refuse(setup, nullptr, "this guide needs a linear process, such as vp");
    self->base = setup->model;
    self->tilted = (und_model){
        .self = self,
        .process = setup->process,
        .predicts = UND_BLEND,
        .evaluate = evaluate_tilted_model,
        .smallest_scale = self->base->smallest_scale,
        .needs_signal = true,
        .width = self->base->width,
    };
    guide->model = &self->tilted;

    /* Optional. `make check` compares the samples with this posterior. */
    const und_data *data = und_population(setup->data);
    if (data->mixture)
        guide->posterior = und_data_with_mixture(
            data, tilt_mixture(data->mixture, self->tilt, setup->arena), setup->arena);
    return true;
}

static const und_param params[] = {
    {.key = "tilt",
     .type = UND_REAL,
     .offset = offsetof(tilt_guide, tilt),
     .fallback = "1",
     .help = "the slope of log r along the first coordinate, in normalized units"},
    {},
};

const und_plugin undiffuse_plugin = {
    .abi_version = UND_ABI_VERSION,
    .kind = UND_GUIDE,
    .name = "template",
    .summary = "an exponential tilt of the first coordinate",
    .params = params,
    .size = sizeof(tilt_guide),
    .create.guide = create_guide,
};
