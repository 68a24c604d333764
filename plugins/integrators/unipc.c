/* UniPC (Zhao et al. 2023), on the denoiser with B(h) = exp(h) - 1: the evaluation that starts each
 * step first corrects the previous step. */
#include <undiffuse/exponential.h>
#include <undiffuse/plugin.h>

static bool create_unipc(void *fields, const und_setup *setup, und_integrator *integrator)
{
    und_multistep *method = fields;
    method->corrects = true;
    und_multistep_integrator(method, integrator);
    integrator->ode_order = method->order + 1;
    return und_require_gaussian_marginals(setup, "unipc");
}

const und_plugin undiffuse_plugin = {
    .abi_version = UND_ABI_VERSION,
    .kind = UND_INTEGRATOR,
    .name = "unipc",
    .summary = "UniPC: exponential predictor and corrector for ODEs, one evaluation per step",
    .params = und_multistep_params,
    .size = sizeof(und_multistep),
    .create.integrator = create_unipc,
};
