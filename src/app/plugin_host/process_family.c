#include "app/plugin_host/process_family.h"

/* UND_NONLINEAR promises the least: no Gaussian marginals, and no `beta`. */
static und_process_family choose_family(const und_process *process)
{
    if (und_has_gaussian_marginals(process))
        return und_is_chain(process) ? UND_GAUSSIAN_CHAIN : UND_LINEAR;
    return und_is_categorical(process) && und_is_chain(process) ? UND_BINOMIAL_CHAIN
                                                                : UND_NONLINEAR;
}

void und_process_assign_family(und_process *process)
{
    const und_process_family family = choose_family(process);
    process->family = family;
    if (und_have_equal_properties(process, &(und_process){.family = family}))
        process->properties = (und_process_properties){};
}
