/* Discrete-time Markov chains (Sohl-Dickstein et al. 2015). The transition at step t is
 *
 *     Gaussian   x_t = sqrt(1 - beta) x + sqrt(beta) z
 *     binomial   each bit is resampled from Bernoulli(base_rate) with probability beta */
#ifndef UNDIFFUSE_CHAIN_H
#define UNDIFFUSE_CHAIN_H

#include <undiffuse/process.h>

/* The coefficients of q(x_t | x_0). For categorical states, alpha is the probability that a symbol
 * has never been resampled, and sigma is 1 - alpha. */
typedef struct und_marginal {
    double alpha, sigma;
} und_marginal;

/* Computes marginals[steps + 1] as cumulative products of 1 - beta, and sets the remaining fields
 * of a chain whose properties, steps and beta are set. `marginals` must outlive the chain. */
UND_API void und_chain_compound(und_process *chain, und_marginal *marginals);

/* The coefficients of the transition from t - 1 to t, for each lane's t. Each is [width]. */
typedef struct und_links {
    double *beta;
    double *keep; /* alpha_t / alpha_{t-1} */
    double *alpha_before;
    /* Gaussian only: q(x_{t-1} | x_t, x_0) = N(state * x_t + clean * x_0, variance). */
    double *state, *clean, *variance;
} und_links;

/* Any thread. Computes the transition coefficients at tile->t, in tile->scratch. t = 0 is treated
 * as 1. */
UND_API und_links und_links_at(const und_process *chain, const und_tile *tile);

/* Any thread. Computes q(x_{t-1} | x_t = x, x_0 = clean) at tile->t, from that time's `links`. For
 * real states, out[dim][width] is its mean. For states with n values, out[n - 1][dim][width] holds
 * the probabilities of the values 1 to n - 1, so for bits it is the Bernoulli rate. */
UND_API void und_process_compute_posterior(const und_process *chain, const und_tile *tile,
                                           const und_links *links, const double *clean,
                                           const double *x, double *out);

/* The probability that a bit is 1, given its earlier value x and the probability `retention` that
 * it has not been resampled since. */
UND_INLINE double und_bit_rate(double retention, double base_rate, double x)
{
    return retention * x + (1 - retention) * base_rate;
}

/* The probability of the bit x under Bernoulli(rate). */
UND_INLINE double und_bit_chance(double rate, double x)
{
    return x * rate + (1 - x) * (1 - rate);
}

/* The posterior probability q(x_{t-1} = 1 | x_t = x, x_0 = clean). */
UND_INLINE double und_bit_posterior(und_links links, size_t lane, double base_rate, double clean,
                                    double x)
{
    double prior_rate = und_bit_rate(links.alpha_before[lane], base_rate, clean);
    double joint_one = prior_rate * und_bit_chance(und_bit_rate(links.keep[lane], base_rate, 1), x);
    double joint_zero =
        (1 - prior_rate) * und_bit_chance(und_bit_rate(links.keep[lane], base_rate, 0), x);
    return joint_one / (joint_one + joint_zero);
}

/* The choice of variance for a reverse transition whose mean comes from a model. */
typedef enum und_step_variance {
    UND_MODEL_VARIANCE,     /* from the model's kernel if it has one, otherwise beta */
    UND_BETA_VARIANCE,      /* optimal for N(0, I) data */
    UND_POSTERIOR_VARIANCE, /* optimal for a point mass */
} und_step_variance;

/* Terminated by nullptr. */
UND_API extern const char *const und_step_variance_names[];

/* Rejects any `variance` but UND_MODEL_VARIANCE if setup->model provides no score. */
UND_API bool und_check_step_variance(const und_setup *setup, und_step_variance variance);

#endif
