/* The variance-preserving SDE (Song et al. 2021): dx = -beta x dt / 2 + sqrt(beta) dW. */
#include "processes/common/beta_schedule.h"

UND_INLINE void add_noise(double lost, und_instant *at)
{
    at->sigma = sqrt(lost);
    at->variance_rate = -2 * at->alpha * at->alpha_rate;
}

static void vp_at(const void *self, double t, und_instant *at)
{
    add_noise(beta_schedule_signal(self, t, at), at);
}

UND_VECTORISED static void vp_at_lanes(const void *self, size_t width, und_instants rows)
{
    linear_at_lanes(*(const beta_schedule *)self, width, rows, add_noise);
}

static bool vp_create(void *self, const und_setup *setup, und_process *process)
{
    process->at = vp_at;
    if (((const beta_schedule *)self)->schedule == LINEAR)
        process->at_lanes = vp_at_lanes;
    return beta_schedule_create(self, setup, process);
}

const und_plugin undiffuse_plugin = {
    .abi_version = UND_ABI_VERSION,
    .kind = UND_PROCESS,
    .name = "vp",
    .summary = "variance-preserving: alpha^2 + sigma^2 = 1",
    .params = beta_schedule_params,
    .size = sizeof(beta_schedule),
    .create.process = vp_create,
};
