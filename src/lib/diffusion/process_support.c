/* The check of a process against the declaration of a component or stage that uses it. */
#include <undiffuse/process.h>

static const char *const noise_descriptions[] = {[UND_ADDITIVE_NOISE] = "additive noise",
                                                 [UND_DIAGONAL_NOISE] = "diagonal noise",
                                                 [UND_GENERAL_NOISE] = "a diffusion matrix",
                                                 [UND_JUMP_NOISE] = "jump noise"};

static bool is_state_space_supported(const und_process *process, und_process_support support)
{
    return support.state_spaces
               ? support.state_spaces & UND_SET_OF(und_process_get_properties(process).state_space)
               : und_has_real_state(process) || und_is_binomial_chain(process);
}

/* Returns nullptr if `support` includes the process. */
static const char *describe_unsupported_property(const und_process *process,
                                                 und_process_support support, und_arena *arena)
{
    const und_process_properties properties = und_process_get_properties(process);
    if (support.time_domains && !(support.time_domains & UND_SET_OF(properties.time_domain)))
        return und_is_chain(process) ? "discrete time (a chain)" : "continuous time";
    if (!is_state_space_supported(process, support))
        return und_has_real_state(process)
                   ? "real states"
                   : und_format(arena, "categorical states (symbol_count = %zu%s)",
                                properties.symbol_count,
                                properties.has_mask_symbol ? ", and a mask" : "");
    const unsigned noise_types =
        support.noise_types ? support.noise_types : UND_SET_OF(UND_ADDITIVE_NOISE);
    if (und_has_real_state(process) && !(noise_types & UND_SET_OF(properties.noise_type)))
        return noise_descriptions[properties.noise_type];
    if (support.requires_gaussian_marginals && und_is_nonlinear_sde(process))
        return "non-Gaussian marginals (a nonlinear process)";
    return nullptr;
}

bool und_check_process_support(const und_setup *setup, und_process_support support,
                               const char *subject, const char *fix)
{
    const char *property = describe_unsupported_property(setup->process, support, setup->arena);
    return !property || und_refuse(setup, nullptr, "%s does not support a process with %s; %s",
                                   subject, property, fix);
}
