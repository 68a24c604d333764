/* Another model with a known error: its score times 1 + bias. */
#include <undiffuse/plugin.h>

typedef struct perturbed {
    const und_node *base_spec;
    double bias;
    und_model base;
} perturbed;

/* The denoiser (x + sigma^2 s) / alpha is affine in the score s, so the whole error is an
 * additional multiple of the base model's score. */
static void evaluate_perturbed(const void *fields, const und_tile *tile, const und_query *query)
{
    const perturbed *self = fields;
    double *score_weight = und_scratch(tile, 1);
    for (size_t lane = 0; lane < und_distinct_times(tile); lane++) {
        double clean_weight = query->clean_weight[lane];
        double denoiser_score_weight =
            clean_weight == 0
                ? 0
                : clean_weight * tile->sigma[lane] * tile->sigma[lane] / tile->alpha[lane];
        score_weight[lane] = query->score_weight[lane] +
                             self->bias * (query->score_weight[lane] + denoiser_score_weight);
    }
    und_spread(tile, score_weight);

    und_query base_query = *query;
    base_query.score_weight = score_weight;
    und_model_evaluate(&self->base, tile, &base_query);
}

static bool create_perturbed(void *fields, const und_setup *setup, und_model *model)
{
    perturbed *self = fields;
    if (self->bias <= -1)
        return und_refuse(
            setup, "bias",
            "bias = %g makes the score zero or reverses its direction; it must be above -1",
            self->bias);
    if (!und_make(setup, UND_MODEL, &self->base_spec, &self->base))
        return false;
    if (!self->base.evaluate)
        return und_refuse(setup, "base",
                          "base \"%s\" is a reverse kernel and has no score to perturb; choose a "
                          "base that predicts one",
                          und_node_type(self->base_spec));

    model->predicts = UND_BLEND;
    model->evaluate = evaluate_perturbed;
    model->has_divergence = self->base.has_divergence;
    model->has_pullback = self->base.has_pullback;
    model->smallest_scale = self->base.smallest_scale;
    model->support.noise_types = UND_ANY_BROWNIAN_NOISE;
    model->needs_signal = true;
    model->classes = self->base.classes;
    model->width = self->base.width;
    model->untrained = self->base.untrained;
    return true;
}

static const und_param perturbed_params[] = {
    {.key = "base",
     .type = UND_COMPONENT,
     .kind = UND_MODEL,
     .offset = offsetof(perturbed, base_spec),
     .fallback = "exact",
     .help = "the model whose score is scaled"},
    {.key = "bias",
     .type = UND_REAL,
     .offset = offsetof(perturbed, bias),
     .fallback = "0.1",
     .help = "the score's relative error"},
    {},
};

const und_plugin undiffuse_plugin = {
    .abi_version = UND_ABI_VERSION,
    .kind = UND_MODEL,
    .name = "perturbed",
    .summary = "another model's score times 1 + bias",
    .params = perturbed_params,
    .size = sizeof(perturbed),
    .create.model = create_perturbed,
};
