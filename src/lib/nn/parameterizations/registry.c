/* The table of parameterizations. */
#include "lib/nn/parameterizations/denoiser.h"
#include "lib/nn/parameterizations/logits.h"
#include "lib/nn/parameterizations/reverse_kernel.h"

/* A macro, because the `output` key's row needs the names as an array of their own. */
#define FOR_EACH_PARAMETERIZATION(ROW)                                                             \
    ROW("velocity", und_velocity_parameterization)                                                 \
    ROW("noise", und_noise_parameterization)                                                       \
    ROW("clean", und_clean_parameterization)                                                       \
    ROW("score", und_score_parameterization)                                                       \
    ROW("kernel", und_scaled_parameterization)                                                     \
    ROW("gated", und_gated_parameterization)                                                       \
    ROW("paper", und_paper_parameterization)                                                       \
    ROW("released", und_released_parameterization)                                                 \
    ROW("bits", und_bits_parameterization)                                                         \
    ROW("rates", und_rates_parameterization)                                                       \
    ROW("logits", und_logits_parameterization)

#define SELECT_NAME(name, parameterization) name,
#define SELECT_ADDRESS(name, parameterization) &(parameterization),

const char *const und_parameterization_names[] = {FOR_EACH_PARAMETERIZATION(SELECT_NAME) nullptr};

const und_parameterization *und_parameterization_get(int index)
{
    static const und_parameterization *const table[] = {FOR_EACH_PARAMETERIZATION(SELECT_ADDRESS)};
    return table[index];
}

und_output_kind und_network_get_output_kind(const und_network *network)
{
    return network->head->output_kind;
}
