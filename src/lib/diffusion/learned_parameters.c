#include "lib/diffusion/learned_parameters.h"

#include <undiffuse/chain.h>

const char *und_process_get_learned_output(const und_process *process)
{
    if (process->load_learned)
        return process->learned_output;
    return process->learns_beta ? "beta" : nullptr;
}

/* A chain with a different step count was not the one trained, and keeps its initial beta. */
static bool load_beta(und_process *chain, const und_result *learned, bool is_training,
                      const und_setup *setup)
{
    if (learned->count != chain->steps)
        return true;
    double *beta = und_alloc(setup->arena, chain->steps + 1, sizeof *beta);
    for (size_t t = 1; t <= chain->steps; t++) {
        beta[t] = learned->values[t - 1];
        bool is_valid = beta[t] > 0 && (t == chain->steps ? beta[t] <= 1 : beta[t] < 1);
        if (!is_valid)
            return und_refuse(setup, "process",
                              "the stored beta is %g at step %zu, but must be between 0 and 1; "
                              "rerun the train stage",
                              beta[t], t);
    }
    chain->beta = beta;
    chain->learns_beta = is_training;
    und_chain_compound(chain, und_alloc(setup->arena, chain->steps + 1, sizeof(und_marginal)));
    return true;
}

bool und_process_load_learned(und_process *process, const und_result *learned, bool is_training,
                              const und_setup *setup)
{
    return (process->load_learned ? process->load_learned : load_beta)(process, learned,
                                                                       is_training, setup);
}
