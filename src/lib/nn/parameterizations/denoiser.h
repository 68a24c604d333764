/* The parameterizations whose output is a denoiser: velocity, noise, clean data or score. */
#ifndef UND_NN_PARAMETERIZATIONS_DENOISER_H
#define UND_NN_PARAMETERIZATIONS_DENOISER_H

#include "lib/nn/parameterizations/parameterization.h"

extern const und_parameterization und_velocity_parameterization, und_noise_parameterization,
    und_clean_parameterization, und_score_parameterization;

static inline bool und_network_has_denoiser_output(const und_network *network)
{
    return und_network_get_output_kind(network) == UND_DENOISER_OUTPUT;
}

/* Returns the noise level that corresponds to the backbone's normalized time input. */
double und_network_get_noise_level(const und_network *network, double normalized_time);

#endif
