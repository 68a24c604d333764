/* Absorbing-state diffusion (Austin et al. 2021): each symbol is eventually replaced by a mask. */
#include "processes/common/jump_process.h"

static bool create_masked(void *self, const und_setup *setup, und_process *process)
{
    return create_jump_process(self, true, setup, process);
}

const und_plugin undiffuse_plugin = {
    .abi_version = UND_ABI_VERSION,
    .kind = UND_PROCESS,
    .name = "masked",
    .summary = "replaces each symbol by a mask, in continuous time",
    .params = jump_process_params,
    .size = sizeof(jump_process),
    .create.process = create_masked,
};
