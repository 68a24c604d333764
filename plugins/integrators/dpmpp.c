/* Multistep DPM-Solver++ (Lu et al. 2022), for the ODE and for the SDE at any stochasticity. */
#include <undiffuse/exponential.h>
#include <undiffuse/plugin.h>

#include <math.h>

static bool create_dpmpp(void *fields, const und_setup *setup, und_integrator *integrator)
{
    und_multistep *method = fields;
    und_multistep_integrator(method, integrator);
    integrator->ode_order = method->order;
    /* An SDE path is not differentiable, so polynomial extrapolation of the denoiser cannot exceed
     * these orders. */
    integrator->strong_order = 1;
    integrator->weak_order = fmin(method->order, 2);
    return und_require_gaussian_marginals(setup, "dpmpp");
}

const und_plugin undiffuse_plugin = {
    .abi_version = UND_ABI_VERSION,
    .kind = UND_INTEGRATOR,
    .name = "dpmpp",
    .summary = "DPM-Solver++: exponential multistep, one evaluation per step",
    .params = und_multistep_params,
    .size = sizeof(und_multistep),
    .create.integrator = create_dpmpp,
};
