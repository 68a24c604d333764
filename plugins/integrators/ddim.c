/* DDIM (Song, Meng and Ermon 2021): denoise, then add the next time's noise, of which a fraction
 * set by eta is newly sampled. */
#include <undiffuse/exponential.h>
#include <undiffuse/plugin.h>

#include <math.h>

typedef struct ddim {
    double eta;
} ddim;

static bool step_ddim(const void *self, und_step *step)
{
    const ddim *method = self;
    und_posterior posterior = und_ddim_posterior(step->from, step->to, method->eta);
    und_posterior_step(step, &posterior);
    return true;
}

static bool create_ddim(void *fields, const und_setup *setup, und_integrator *integrator)
{
    ddim *self = fields;
    if (isnan(self->eta))
        self->eta = isnan(setup->stochasticity) ? 0 : setup->stochasticity;

    integrator->step = step_ddim;
    integrator->ode_order = 1;
    integrator->strong_order = 1;
    integrator->weak_order = 1;
    integrator->fixes_stochasticity = true;
    integrator->stochasticity = self->eta;
    integrator->exponential = true;
    integrator->serves_chains = true;
    integrator->stays_off_end = true;
    return und_require_gaussian_marginals(setup, "ddim");
}

static const und_param ddim_params[] = {
    {.key = "eta",
     .type = UND_REAL,
     .offset = offsetof(ddim, eta),
     .bounds = UND_NON_NEGATIVE,
     .help = "the stochasticity: 0 is the ODE and 1 ancestral sampling; by default the stage's, or "
             "else 0"},
    {},
};

const und_plugin undiffuse_plugin = {
    .abi_version = UND_ABI_VERSION,
    .kind = UND_INTEGRATOR,
    .name = "ddim",
    .summary = "first-order exponential, one evaluation per step; can skip a chain's steps",
    .params = ddim_params,
    .size = sizeof(ddim),
    .create.integrator = create_ddim,
};
