/* The sub-VP SDE (Song et al. 2021): the drift of vp, with sigma = 1 - alpha^2. */
#include "processes/common/beta_schedule.h"

UND_INLINE void set_sigma(double one_minus_alpha_squared, und_instant *at)
{
    at->sigma = one_minus_alpha_squared;
    at->variance_rate = -4 * at->sigma * at->alpha * at->alpha_rate;
}

static void compute_sub_vp_coefficients(const void *self, double t, und_instant *at)
{
    set_sigma(compute_schedule_alpha(self, t, at), at);
}

UND_VECTORISED static void compute_sub_vp_lanes(const void *self, size_t width, und_instants rows)
{
    compute_linear_lanes(*(const beta_schedule *)self, width, rows, set_sigma);
}

static bool create_sub_vp(void *self, const und_setup *setup, und_process *process)
{
    process->properties =
        (und_process_properties){.state_space = UND_REAL_STATE, .has_gaussian_marginals = true};
    process->at = compute_sub_vp_coefficients;
    if (((const beta_schedule *)self)->schedule == LINEAR)
        process->at_lanes = compute_sub_vp_lanes;
    return init_beta_schedule(self, setup, process);
}

const und_plugin undiffuse_plugin = {
    .abi_version = UND_ABI_VERSION,
    .kind = UND_PROCESS,
    .name = "sub_vp",
    .summary = "the alpha of vp with less noise: sigma = 1 - alpha^2",
    .params = beta_schedule_params,
    .size = sizeof(beta_schedule),
    .create.process = create_sub_vp,
};
