/* The Gaussian with the data's mean and variance in each coordinate. <undiffuse/model.h> lists all
 * that a model can offer, and <undiffuse/nn.h> makes one that trains. */
#include <undiffuse/plugin.h>

#include <math.h>

typedef struct diagonal {
    double min_std;
    const und_data *data;
} diagonal;

/* Arrays are [dim][width], and each lane may be at a time of its own. */
static void evaluate(const void *self, const und_tile *tile, const und_query *query)
{
    const diagonal *model = self;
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

static bool create(void *fields, const und_setup *setup, und_model *model)
{
    diagonal *self = fields;
    if (setup->process->family == UND_NONLINEAR || setup->process->family == UND_BINOMIAL_CHAIN)
        return und_refuse(setup, nullptr, "this model needs a linear process, such as vp");
    self->data = setup->data;

    model->predicts = UND_SCORE;
    model->evaluate = evaluate;
    model->has_divergence = true;
    model->smallest_scale = self->min_std;
    model->needs_signal = true; /* a score says nothing of the clean data where alpha is 0 */
    return true;
}

static const und_param params[] = {
    {.key = "min_std",
     .type = UND_REAL,
     .offset = offsetof(diagonal, min_std),
     .fallback = "0.01",
     .bounds = UND_POSITIVE,
     .help = "the narrowest that a coordinate is taken to be"},
    {},
};

const und_plugin undiffuse_plugin = {
    .abi_version = UND_ABI_VERSION,
    .kind = UND_MODEL,
    .name = "template",
    .summary = "independent Gaussians with the data's moments",
    .params = params,
    .size = sizeof(diagonal),
    .create.model = create,
};
