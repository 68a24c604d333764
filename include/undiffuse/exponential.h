/* Support for exponential integrators. Under a linear process, y = x / alpha obeys
 *
 *     dy = (1 +- lambda^2) (D - y) dl + noise,     l = log(alpha / sigma),
 *
 * with + in reverse time. Every term except the denoiser D can be integrated exactly, so a step is
 * the transition kernel for a constant D plus a correction for the change in D. These functions
 * work in both time directions, and stay finite where l is infinite. */
#ifndef UNDIFFUSE_EXPONENTIAL_H
#define UNDIFFUSE_EXPONENTIAL_H

#include <undiffuse/integrator.h>

/* The distribution of the next state given x and the denoised estimate D: N(state * x + clean * D,
 * std^2). */
typedef struct und_posterior {
    double state, clean, std;
    /* The same mean as a linear combination of denoiser and score, which avoids cancellation. */
    und_blend mean;
} und_posterior;

/* The exact transition for a constant D. At stochasticity 1 it is q(x_to | x_from, x_0 = D) in
 * reverse, and the forward process's own kernel otherwise. */
UND_API und_posterior und_exponential_posterior(const und_instant *from, const und_instant *to,
                                                double stochasticity);
/* The DDIM transition, whose `std` is eta times that of q(x_to | x_from, x_0). It equals
 * und_exponential_posterior at eta = 0 and 1 and in the limit of small steps, and falls back to it
 * for eta > 1, where the DDIM variance can be negative. */
UND_API und_posterior und_ddim_posterior(const und_instant *from, const und_instant *to,
                                         double eta);

/* Samples step->x from `posterior`, using the model's D and the step's Brownian increment. */
UND_API void und_posterior_step(und_step *step, const und_posterior *posterior);

/* log(alpha / sigma): infinite where either is 0. */
UND_API double und_log_snr(const und_instant *at);

/* Rejects a process without Gaussian marginals. The message includes `integrator_name`. */
UND_API bool und_require_gaussian_marginals(const und_setup *setup, const char *integrator_name);

enum { UND_MAX_MULTISTEP_ORDER = 3 };

/* Exponential Adams methods, which fit a polynomial in l to the latest values of D. */
typedef struct und_multistep {
    size_t order;  /* the number of past values of D in each prediction */
    bool corrects; /* apply a corrector to the previous step, which adds one order */
} und_multistep;

/* The parameter table for `order`. */
UND_API extern const und_param und_multistep_params[];

/* Sets the step callback, history size and flags of *integrator; the caller sets the convergence
 * orders. `method` must outlive the integrator. */
UND_API void und_multistep_integrator(const und_multistep *method, und_integrator *integrator);

#endif
