/* The straight line of flow matching (Lipman et al. 2023): x_t = (1 - t) x_0 + t z. */
#include <undiffuse/plugin.h>

static void compute_flow_coefficients(const void *, double t, und_instant *at)
{
    at->alpha = 1 - t;
    at->sigma = t;
    at->alpha_rate = -1;
    at->variance_rate = 2 * t;
}

static bool create_flow(void *, const und_setup *, und_process *process)
{
    process->properties =
        (und_process_properties){.state_space = UND_REAL_STATE, .has_gaussian_marginals = true};
    process->at = compute_flow_coefficients;
    process->t_max = 1;
    process->t_small = 1e-3;
    process->standard_sigma = 1;
    return true;
}

const und_plugin undiffuse_plugin = {
    .abi_version = UND_ABI_VERSION,
    .kind = UND_PROCESS,
    .name = "flow",
    .summary = "a straight line from data at t = 0 to noise at t = 1",
    .create.process = create_flow,
};
