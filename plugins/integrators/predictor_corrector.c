/* Predictor-corrector sampling (Song et al. 2021): Langevin steps relax the particles towards the
 * marginal at the current time, and then any integrator advances them to the next time. Categorical
 * states take Gibbs updates instead. */
#include <undiffuse/jump.h>
#include <undiffuse/plugin.h>

#include <math.h>

/* Evaluating the score after this fraction of the noise increment reduces the bias in a Gaussian's
 * variance from the usual snr^2 to snr^4 / 4, at no cost. */
static constexpr double early_noise_fraction = 0.25;

typedef struct predictor_corrector {
    const und_node *predictor_spec;
    size_t corrections;
    double snr;
    und_integrator predictor;
} predictor_corrector;

/* The paper sets the step size from the mean score norm over a batch, which couples the particles.
 * This uses the norm's upper bound instead, 1 / (the smallest length scale of p_t). */
static double compute_langevin_step_size(const predictor_corrector *self, const und_step *step)
{
    const und_instant *instant = step->from;
    double min_scale =
        hypot(instant->alpha * step->dynamics->model->smallest_scale, instant->sigma);
    return 2 * self->snr * self->snr * min_scale * min_scale;
}

static void apply_corrector(const predictor_corrector *self, und_step *step)
{
    und_tile *tile = step->tile;
    double step_size = compute_langevin_step_size(self, step);
    double noise_std = sqrt(2 * step_size);
    double *z = und_scratch(tile, tile->dim);
    double *perturbed_x = und_scratch(tile, tile->dim);
    double *score = und_scratch(tile, tile->dim);
    for (size_t i = 0; i < self->corrections; i++) {
        und_normals(&tile->noise, UND_DRAW_INTEGRATOR + i, tile->dim, tile->width, z);
        und_combine2(step->size, 1, step->x, early_noise_fraction * noise_std, z, perturbed_x);
        und_predict(step, UND_SCORE, step->from, perturbed_x, score);
        und_combine3(step->size, 1, step->x, step_size, score, noise_std, z, step->x);
    }
}

static bool step_predictor_corrector(const void *fields, und_step *step)
{
    const predictor_corrector *self = fields;
    apply_corrector(self, step);
    return self->predictor.step(self->predictor.self, step);
}

static bool step_with_gibbs_corrector(const void *fields, und_step *step)
{
    const predictor_corrector *self = fields;
    for (uint32_t i = 0; i < self->corrections; i++)
        und_jump_apply_gibbs_update(step, step->from, i);
    return self->predictor.step(self->predictor.self, step);
}

static bool create_gibbs_corrector(predictor_corrector *self, const und_setup *setup,
                                   und_integrator *integrator)
{
    if (!self->predictor_spec)
        self->predictor_spec = und_node_text(setup->arena, "ancestral");
    und_setup predictor_setup = *setup;
    predictor_setup.has_explicit_steps = true;
    if (!und_make(&predictor_setup, UND_INTEGRATOR, &self->predictor_spec, &self->predictor))
        return false;
    if (!self->predictor.has_jump_counters || isinf(self->predictor.weak_order))
        return und_refuse(setup, "predictor",
                          "predictor = %s must take one step for each time of the grid; use "
                          "ancestral or tau_leaping",
                          und_node_type(self->predictor_spec));
    *integrator = self->predictor;
    integrator->self = self;
    integrator->step = step_with_gibbs_corrector;
    integrator->own_noise = true;
    integrator->needs_model = true;
    integrator->supports_forced_symbols = false;
    integrator->support = UND_CATEGORICAL_SUPPORT;
    return true;
}

static bool create_predictor_corrector(void *fields, const und_setup *setup,
                                       und_integrator *integrator)
{
    predictor_corrector *self = fields;
    if (und_is_jump_process(setup->process))
        return create_gibbs_corrector(self, setup, integrator);
    if (!und_has_real_state(setup->process))
        return und_refuse(setup, nullptr,
                          "the Langevin corrector requires a real-valued state, but the process "
                          "is categorical; use ancestral");
    bool is_linear = und_has_gaussian_marginals(setup->process);
    if (!is_linear && setup->model && setup->model->smallest_scale == 0)
        return und_refuse(setup, nullptr,
                          "the Langevin step size is proportional to the square of the model's "
                          "smallest length scale, but this model has smallest_scale = 0; use heun");
    if (!self->predictor_spec)
        self->predictor_spec = und_node_text(setup->arena, is_linear ? "ddim" : "euler");
    und_setup predictor_setup = *setup;
    if (isnan(predictor_setup.stochasticity))
        predictor_setup.stochasticity = 1;
    if (!und_make(&predictor_setup, UND_INTEGRATOR, &self->predictor_spec, &self->predictor))
        return false;
    if (self->predictor.history_states > 0 || self->predictor.adaptive || self->predictor.own_noise)
        return und_refuse(setup, "predictor",
                          "predictor must be a single-step, fixed-grid integrator that draws no "
                          "extra noise; use ddim, euler or heun");

    *integrator = self->predictor;
    integrator->self = self;
    integrator->step = step_predictor_corrector;
    integrator->own_noise = true;
    integrator->needs_model = true;
    return true;
}

static const und_param predictor_corrector_params[] = {
    {.key = "predictor",
     .type = UND_COMPONENT,
     .kind = UND_INTEGRATOR,
     .offset = offsetof(predictor_corrector, predictor_spec),
     .help = "by default ddim at the stage's stochasticity, euler for a nonlinear process, or "
             "ancestral for a categorical one"},
    {.key = "corrections",
     .type = UND_COUNT,
     .offset = offsetof(predictor_corrector, corrections),
     .fallback = "1",
     .bounds = UND_POSITIVE,
     .max = UND_DRAW_PROBE - UND_DRAW_INTEGRATOR,
     .help = "Langevin steps, or Gibbs updates of one random site, at each time"},
    {.key = "snr",
     .type = UND_REAL,
     .offset = offsetof(predictor_corrector, snr),
     .fallback = "0.16",
     .bounds = UND_POSITIVE,
     .max = 0.5,
     .help = "the ratio of a Langevin step's drift to its noise, at the smallest length scale"},
    {},
};

const und_plugin undiffuse_plugin = {
    .abi_version = UND_ABI_VERSION,
    .kind = UND_INTEGRATOR,
    .name = "predictor_corrector",
    .summary = "Langevin or Gibbs steps at each time, between the steps of another integrator",
    .params = predictor_corrector_params,
    .size = sizeof(predictor_corrector),
    .create.integrator = create_predictor_corrector,
};
