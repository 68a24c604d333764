/* The plugins that the host selects when an experiment names none, by role. No other file of the
 * host refers to a plugin by name. */
#ifndef UND_SAMPLER_DEFAULT_PLUGINS_H
#define UND_SAMPLER_DEFAULT_PLUGINS_H

#define UND_DEFAULT_PROCESS "vp"
#define UND_DEFAULT_CATEGORICAL_PROCESS "masked"

#define UND_CLOSED_FORM_MODEL "exact"
#define UND_NUMERICAL_MODEL "spectral"
#define UND_TRAINED_MODEL "trained"
#define UND_TRAINED_MODEL_STAGE_KEY "stage"

#define UND_CLOSED_FORM_INTEGRATOR "exact"
#define UND_CHAIN_INTEGRATOR "ancestral"
#define UND_NON_MARKOV_CHAIN_INTEGRATOR "ddim"
#define UND_ODE_INTEGRATOR "rk4"
#define UND_SDE_INTEGRATOR "heun"
#define UND_HIGH_ORDER_SDE_INTEGRATOR "sra1"
#define UND_ADAPTIVE_ODE_INTEGRATOR "dopri5"
#define UND_EXPONENTIAL_INTEGRATOR "dpmpp"
#define UND_HIGH_ORDER_EXPONENTIAL_INTEGRATOR "unipc"

/* The training objective, for each kind of network output. */
#define UND_DENOISER_OBJECTIVE "score_matching"
#define UND_KERNEL_OBJECTIVE "bound"

#endif
