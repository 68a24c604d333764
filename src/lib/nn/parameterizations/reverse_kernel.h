/* The parameterizations whose output is a chain's reverse kernel. */
#ifndef UND_NN_PARAMETERIZATIONS_REVERSE_KERNEL_H
#define UND_NN_PARAMETERIZATIONS_REVERSE_KERNEL_H

#include "lib/nn/parameterizations/parameterization.h"

#include <undiffuse/vector_math.h>

extern const und_parameterization und_scaled_parameterization, und_gated_parameterization,
    und_paper_parameterization, und_released_parameterization, und_rates_parameterization,
    und_bits_parameterization;

/* Maps the backbone's output to a kernel: the `self` of its und_parameterization. */
typedef struct und_kernel_parameterization {
    size_t output_count;
    void (*decode_output)(const und_kernel_pass *kernel);
    void (*pull_back)(const und_kernel_pass *kernel, const und_kernel_gradient *gradient,
                      float *output_gradient);
} und_kernel_parameterization;

extern const und_kernel_parameterization und_scaled_kernel_parameterization,
    und_gated_kernel_parameterization, und_paper_kernel_parameterization,
    und_released_kernel_parameterization, und_rates_kernel_parameterization,
    und_bits_kernel_parameterization;

/* sigmoid(z + logit p), which is finite at p = 1 too. */
UND_INLINE double und_shift_log_odds(double p, double z)
{
    return p / (p + (1 - p) * und_exp(-z));
}

#endif
