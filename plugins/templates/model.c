/* The Gaussian with the data's mean and variance in each coordinate. <undiffuse/model.h> lists all
 * that a model can provide, and <undiffuse/nn.h> builds a trainable one. */
#include <undiffuse/plugin.h>

#include <math.h>

typedef struct diagonal_gaussian {
    double min_std;
    const und_data *data;
} diagonal_gaussian;

/* Arrays are [dim][width], and each lane may have a different time. */
static void evaluate_score(const void *self, const und_tile *tile, const und_query *query)
{
    const diagonal_gaussian *model = self;
    double *divergence = query->divergence ? query->divergence : und_scratch(tile, 1);
    und_fill(tile->width, 0, divergence);
    for (size_t row = 0; row < tile->dim; row++) {
        double mean = model->data->mean[row];
        double variance = fmax(model->data->variance[row], model->min_std * model->min_std);
        const double *x = query->x + row * tile->width;
        double *score = query->out + row * tile->width;
#pragma omp simd
        for (size_t lane = 0; lane < tile->width; lane++) {
            double alpha = tile->alpha[lane], sigma = tile->sigma[lane];
            double precision = 1 / (alpha * alpha * variance + sigma * sigma);
            score[lane] = (alpha * mean - x[lane]) * precision;
            divergence[lane] -= precision;
        }
    }
}

static bool create_model(void *fields, const und_setup *setup, und_model *model)
{
    diagonal_gaussian *self = fields;
    if (!und_has_gaussian_marginals(setup->process))
        return und_refuse(setup, nullptr, "this model needs a linear process, such as vp");
    self->data = setup->data;

    model->predicts = UND_SCORE;
    model->evaluate = evaluate_score;
    model->has_divergence = true;
    model->smallest_scale = self->min_std;
    model->needs_signal = true; /* the score does not determine the denoiser at alpha = 0 */
    return true;
}

static const und_param params[] = {
    {.key = "min_std",
     .type = UND_REAL,
     .offset = offsetof(diagonal_gaussian, min_std),
     .fallback = "0.01",
     .bounds = UND_POSITIVE,
     .help = "the minimum standard deviation of a coordinate"},
    {},
};

const und_plugin undiffuse_plugin = {
    .abi_version = UND_ABI_VERSION,
    .kind = UND_MODEL,
    .name = "template",
    .summary = "independent Gaussians with the data's moments",
    .params = params,
    .size = sizeof(diagonal_gaussian),
    .create.model = create_model,
};
