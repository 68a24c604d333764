/* Uniform categorical diffusion (Hoogeboom et al. 2021; Campbell et al. 2022). */
#include "processes/common/jump_process.h"

static bool create_uniform(void *self, const und_setup *setup, und_process *process)
{
    return create_jump_process(self, false, setup, process);
}

const und_plugin undiffuse_plugin = {
    .abi_version = UND_ABI_VERSION,
    .kind = UND_PROCESS,
    .name = "uniform",
    .summary = "resamples each symbol uniformly, in continuous time",
    .params = jump_process_params,
    .size = sizeof(jump_process),
    .create.process = create_uniform,
};
