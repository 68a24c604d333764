/* Multiplies the model by r(x) = exp(tilt x1). Completing the square shows that the tilted score
 * is exactly s(x + sigma^2 c) + c, where c is tilt / alpha along the first coordinate. */
#include <undiffuse/plugin.h>

typedef struct tilting {
    double tilt;
    const und_model *base;
    und_model tilted;
} tilting;

/* The denoiser is the base's at the shifted point, so only the score's share is corrected. */
static void evaluate(const void *self, const und_tile *tile, const und_query *query)
{
    const tilting *guide = self;
    double *x = und_copy(tile->scratch, query->x, tile->dim * tile->width, sizeof *x);
    for (size_t lane = 0; lane < tile->width; lane++)
        x[lane] += tile->sigma[lane] * tile->sigma[lane] * guide->tilt / tile->alpha[lane];

    und_query shifted = *query;
    shifted.x = x;
    und_model_evaluate(guide->base, tile, &shifted);
    for (size_t lane = 0; lane < tile->width; lane++)
        query->out[lane] += query->score_weight[lane] * guide->tilt / tile->alpha[lane];
}

static bool create(void *fields, const und_setup *setup, und_guide *guide)
{
    tilting *self = fields;
    if (setup->process->family != UND_LINEAR || !setup->model->evaluate)
        return und_refuse(setup, nullptr, "this guide needs a linear process, such as vp");
    self->base = setup->model;
    self->tilted = (und_model){
        .self = self,
        .process = setup->process,
        .predicts = UND_BLEND,
        .evaluate = evaluate,
        .smallest_scale = self->base->smallest_scale,
        .needs_signal = true,
        .width = self->base->width,
    };
    guide->model = &self->tilted;
    return true;
}

static const und_param params[] = {
    {.key = "tilt",
     .type = UND_REAL,
     .offset = offsetof(tilting, tilt),
     .fallback = "1",
     .help = "the slope of log r along the first coordinate, in the working scale"},
    {},
};

const und_plugin undiffuse_plugin = {
    .abi_version = UND_ABI_VERSION,
    .kind = UND_GUIDE,
    .name = "template",
    .summary = "an exponential tilt of the first coordinate",
    .params = params,
    .size = sizeof(tilting),
    .create.guide = create,
};
