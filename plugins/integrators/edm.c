/* Algorithm 2 of Karras et al. 2022: "churn" raises the noise level a little, and Heun's method in
 * x / alpha and sigma / alpha then integrates the state to the next level. */
#include <undiffuse/exponential.h>
#include <undiffuse/plugin.h>

#include <math.h>

/* The paper's limit: a step at most doubles the noise variance. */
static constexpr double max_churn_factor = M_SQRT2;

typedef struct edm {
    double churn, churn_min, churn_max, churn_noise;
} edm;

/* The factor by which this step first raises the noise level. */
static double compute_churn_factor(const edm *self, const und_step *step)
{
    double stochasticity = step->dynamics->stochasticity;
    double level = und_noise_level(step->from);
    if (stochasticity == 0 || isinf(level) || level < self->churn_min || level > self->churn_max)
        return 1;
    double level_ratio = level / und_noise_level(step->to);
    return fmin(max_churn_factor, isnan(self->churn)
                                      ? pow(level_ratio, stochasticity * stochasticity)
                                      : 1 + self->churn / step->count);
}

/* Returns the instant reached, which is never beyond the end of the process. */
static und_instant apply_churn(const edm *self, und_step *step)
{
    double factor = compute_churn_factor(self, step);
    if (factor == 1)
        return *step->from;
    const und_process *process = step->dynamics->process;
    double t = und_process_time_at_level(process, factor * und_noise_level(step->from));
    und_instant raised_instant = und_process_at(process, t);
    und_posterior kernel = und_exponential_posterior(step->from, &raised_instant, 1);

    double *z = und_scratch(step->tile, step->rows);
    und_increment(step, z);
    und_combine2(step->size, kernel.state, step->x, self->churn_noise * kernel.std, z, step->x);
    return raised_instant;
}

static bool step_edm(const void *self, und_step *step)
{
    const und_instant from = apply_churn(self, step);
    const und_instant *to = step->to;
    double *predicted_x = und_scratch(step->tile, step->rows);
    und_predict_blend(step, und_exponential_posterior(&from, to, 0).mean, &from, step->x,
                      predicted_x);

    double level_step = und_noise_level(to) - und_noise_level(&from);
    if (to->sigma == 0 || isinf(level_step)) {
        und_scale(step->size, 1, predicted_x, step->x);
        return true;
    }
    /* The mean of the Euler step and of a step that uses the derivative at the end point. */
    double *end_derivative = und_scratch(step->tile, step->rows);
    und_predict(step, UND_NOISE, to, predicted_x, end_derivative);
    und_combine3(step->size, to->alpha / from.alpha / 2, step->x, to->alpha * level_step / 2,
                 end_derivative, 0.5, predicted_x, step->x);
    return true;
}

static bool create_edm(void *fields, const und_setup *setup, und_integrator *integrator)
{
    const edm *self = fields;
    bool uses_stage_stochasticity = isnan(self->churn);
    bool has_churn = uses_stage_stochasticity ? setup->stochasticity > 0 : self->churn > 0;
    if (has_churn && !setup->reverse)
        return und_refuse(
            setup, "churn",
            "%s = %g adds noise, which edm supports only in reverse time; use heun or exact",
            uses_stage_stochasticity ? "stochasticity" : "churn",
            uses_stage_stochasticity ? setup->stochasticity : self->churn);
    if (self->churn_min > self->churn_max)
        return und_refuse(setup, "churn_min", "churn_min (%g) must not exceed churn_max (%g)",
                          self->churn_min, self->churn_max);

    integrator->step = step_edm;
    integrator->ode_order = 2;
    integrator->strong_order = 1;
    integrator->weak_order = 1;
    integrator->fixes_stochasticity = true;
    integrator->stochasticity =
        uses_stage_stochasticity && has_churn ? setup->stochasticity : has_churn;
    integrator->own_noise = has_churn && (!uses_stage_stochasticity || self->churn_min > 0 ||
                                          !isnan(self->churn_max) || self->churn_noise != 1);
    integrator->exponential = true;
    integrator->needs_model = true;
    integrator->stays_off_end = true;
    return true;
}

static const und_param edm_params[] = {
    {.key = "churn",
     .type = UND_REAL,
     .offset = offsetof(edm, churn),
     .bounds = UND_NON_NEGATIVE,
     .help = "each step multiplies the noise level by 1 + churn / steps; by default the factor "
             "follows from the stage's stochasticity, or is 1 if that is unset"},
    {.key = "churn_min",
     .type = UND_REAL,
     .offset = offsetof(edm, churn_min),
     .fallback = "0",
     .bounds = UND_NON_NEGATIVE,
     .help = "the lowest noise level, sigma / alpha, with churn"},
    {.key = "churn_max",
     .type = UND_REAL,
     .offset = offsetof(edm, churn_max),
     .bounds = UND_POSITIVE,
     .help = "the highest noise level with churn; by default there is no limit"},
    {.key = "churn_noise",
     .type = UND_REAL,
     .offset = offsetof(edm, churn_noise),
     .fallback = "1",
     .bounds = UND_POSITIVE,
     .help = "scales the added noise; only 1 preserves the marginals"},
    {},
};

const und_plugin undiffuse_plugin = {
    .abi_version = UND_ABI_VERSION,
    .kind = UND_INTEGRATOR,
    .name = "edm",
    .summary = "Heun's method in the noise level, with optional churn; two evaluations per step",
    .params = edm_params,
    .size = sizeof(edm),
    .create.integrator = create_edm,
};
