/* Processes: how data is turned into noise. dx = f(x, t) dt + G(x, t) dW on [0, t_max], or a chain.
 */
#ifndef UNDIFFUSE_PROCESS_H
#define UNDIFFUSE_PROCESS_H

#include <undiffuse/break_points.h>
#include <undiffuse/setup.h>
#include <undiffuse/tile.h>

/* A shorthand for four common sets of properties. Query a process with the predicates below. */
typedef enum und_process_family {
    UND_LINEAR,         /* f is proportional to x */
    UND_NONLINEAR,      /* f is given by `drift` */
    UND_GAUSSIAN_CHAIN, /* linear, at the integer times 0 to `steps` */
    UND_BINOMIAL_CHAIN, /* bits; alpha is the probability of never being resampled */
} und_process_family;

typedef enum und_state_space {
    UND_STATE_SPACE_OF_FAMILY, /* every property is derived from `family` */
    UND_REAL_STATE,
    UND_CATEGORICAL_STATE, /* each coordinate is an integer symbol, stored as a double */
} und_state_space;

typedef enum und_time_domain {
    UND_CONTINUOUS_TIME,
    UND_DISCRETE_TIME, /* the integers 0 to `steps` */
} und_time_domain;

typedef enum und_noise_type {
    UND_ADDITIVE_NOISE, /* g(t) dW, with one g for all coordinates */
    UND_DIAGONAL_NOISE, /* g_i(x, t) dW_i, in Ito's sense */
    UND_GENERAL_NOISE,  /* G(x, t) dW, in Ito's sense */
    UND_JUMP_NOISE,     /* jumps between symbols */
} und_noise_type;

/* How diagonal or general noise depends on the state. */
typedef enum und_noise_dependence {
    UND_COUPLED_NOISE,   /* in any way */
    UND_SEPARABLE_NOISE, /* the noise is diagonal, and g_i depends on x_i and t alone */
    UND_STATE_INDEPENDENT_NOISE,
} und_noise_dependence;

/* The outputs of a process's `diffusion`, with a = G G^T. Each may be nullptr. */
typedef struct und_diffusion_terms {
    double *g;          /* diagonal noise: [dim][width]; general noise: [dim][noise_count][width] */
    double *divergence; /* [dim][width]: the sum over j of d a_ij / d x_j */
    double *second_divergence; /* [width]: the divergence of `divergence` */
} und_diffusion_terms;

typedef struct und_process_properties {
    und_state_space state_space;
    und_time_domain time_domain;
    und_noise_type noise_type;
    bool has_gaussian_marginals; /* q(x_t | x_0) = N(alpha x_0, sigma^2 I) */
    size_t symbol_count;         /* of categorical data; 0 for real states */
    bool has_mask_symbol;        /* states also take the value symbol_count, which data never has */
} und_process_properties;

/* The processes that a model, integrator, guide or stage supports. The host rejects all others.
 * Each set is a union of UND_SET_OF(enumerator), and 0 selects the default in its comment. */
typedef struct und_process_support {
    unsigned state_spaces; /* real states, and of the categorical processes the binomial chain */
    unsigned noise_types;  /* of real states: additive noise */
    unsigned time_domains; /* both */
    bool requires_gaussian_marginals; /* of real states */
} und_process_support;

#define UND_SET_OF(enumerator) (1u << (enumerator))
#define UND_ANY_BROWNIAN_NOISE                                                                     \
    (UND_SET_OF(UND_ADDITIVE_NOISE) | UND_SET_OF(UND_DIAGONAL_NOISE) |                             \
     UND_SET_OF(UND_GENERAL_NOISE))

/* The fields of und_instant as arrays [width], for lanes with different times. */
typedef struct und_instants {
    const double *t;
    double *alpha, *sigma, *alpha_rate, *variance_rate, *g_squared;
} und_instants;

/* Stores every field except t and g_squared, which the host derives for a linear process. */
UND_INLINE void und_put_instant(und_instants rows, size_t lane, und_instant at)
{
    rows.alpha[lane] = at.alpha;
    rows.sigma[lane] = at.sigma;
    rows.alpha_rate[lane] = at.alpha_rate;
    rows.variance_rate[lane] = at.variance_rate;
}

UND_INLINE und_instant und_get_instant(und_instants rows, size_t lane)
{
    return (und_instant){rows.t[lane],          rows.alpha[lane],         rows.sigma[lane],
                         rows.alpha_rate[lane], rows.variance_rate[lane], rows.g_squared[lane]};
}

struct und_links;

struct und_process { /* NOLINT(*performance.Padding): plugin source fixes the field order */
    const void *self;
    und_process_family family;
    double t_max;
    double t_small;        /* the end time of a run whose score is infinite at t = 0 */
    double standard_sigma; /* the standard prior is N(0, standard_sigma^2) */

    /* Any thread. A linear process sets alpha, sigma and their rates in *at, and the host derives
     * g_squared from them; a nonlinear one sets g_squared alone; a chain, alpha and sigma. */
    void (*at)(const void *self, double t, und_instant *at);
    /* Linear only, optional: a vectorized `at`, which speeds up adaptive integrators. */
    void (*at_lanes)(const void *self, size_t width, und_instants rows);

    /* Nonlinear only. Any thread. f[dim][width] at x and tile->t, and its divergence[width]
     * unless that is nullptr. */
    void (*drift)(const void *self, const und_tile *tile, const double *x, double *f,
                  double *divergence);
    bool steady_drift; /* f does not depend on t */

    /* Chains only. */
    size_t steps;
    const double *beta; /* [steps + 1]; beta[t] is for the step from t - 1 to t; beta[0] = 0 */
    bool learns_beta;   /* `beta` is only the initial value for training */
    double base_rate;   /* the stationary Bernoulli rate of a binomial chain */

    /* Defaults for a run that needs a model; nullptr and 0 leave them to the engine. */
    const char *default_integrator;
    size_t default_steps;

    /* Set either this or `family`; the host then sets `family` to the closest match. Read it with
     * und_process_get_properties. */
    und_process_properties properties;

    /* Optional operations, any thread. Each replaces the default of the und_process_ function with
     * its name, here or in chain.h. Defaults exist for Gaussian marginals and the binomial chain.
     */
    void (*sample_marginal)(const und_process *process, const und_tile *tile, const double *clean,
                            const double *noise, double *x);
    /* Categorical states only: the standard prior of real states is given by standard_sigma. */
    void (*sample_prior)(const und_process *process, const und_tile *tile, double *x);
    void (*compute_posterior)(const und_process *process, const und_tile *tile,
                              const struct und_links *links, const double *clean, const double *x,
                              double *out);

    /* Optional, for trained parameters other than `beta`. `learned_output` names the output of the
     * training stage that stores them. In a later stage the host passes that output to
     * `load_learned` after `create`, on the same thread, if its values exist. `is_training` is true
     * if this stage trains them further. */
    const char *learned_output;
    bool (*load_learned)(und_process *process, const und_result *learned, bool is_training,
                         const und_setup *setup);

    /* Optional: the jumps and narrow features in the time dependence of the coefficients. */
    und_break_points break_points;

    /* Required for diagonal and general noise, and unused otherwise. Any thread. Evaluates G at x
     * and tile->t. `at` then sets g_squared to a typical diagonal element of G G^T. */
    void (*diffusion)(const void *self, const und_tile *tile, const double *x,
                      und_diffusion_terms terms);
    size_t noise_count; /* general noise: the number of columns of G */
    und_noise_dependence noise_dependence;
    /* These two apply to every type of noise. */
    bool steady_diffusion; /* G does not depend on t */
    bool has_state_jumps;  /* G, f or its divergence is discontinuous in x */

    /* Optional, for dx = -grad U dt + sqrt(2 temperature) dW. Any thread. Computes U[width] at x
     * and tile->t, and its partial derivative with respect to t unless that is nullptr. */
    void (*potential)(const void *self, const und_tile *tile, const double *x, double *energy,
                      double *time_derivative);
    double temperature;

    int decoder; /* chains only: an und_decoder_kind, see decoder.h */
};

UND_API und_instant und_process_at(const und_process *process, double t);
/* Fills the other rows from rows.t. */
UND_API void und_process_at_lanes(const und_process *process, size_t width, und_instants rows);

/* Returns the integral of g_squared between two times, in either order, to a relative error of
 * 1e-10. */
UND_API double und_process_integrate_g_squared(const und_process *process, double from, double to);

/* For diagonal and general noise. Any thread. `g` is laid out as in und_diffusion_terms. */

/* Returns G at x and tile->t, in the tile's scratch. */
UND_API double *und_process_evaluate_diffusion(const und_process *process, const und_tile *tile,
                                               const double *x);
/* Adds `scale` times G z to out[dim][width]. z is [und_count_noise_sources][width]. */
UND_API void und_add_diffusion_product(const und_process *process, const und_tile *tile,
                                       const double *g, double scale, const double *z, double *out);
/* Adds `scale` times G G^T v to out. Both are [dim][width]. */
UND_API void und_add_covariance_product(const und_process *process, const und_tile *tile,
                                        const double *g, double scale, const double *v,
                                        double *out);

/* Any thread. Arrays are [dim][width]. */

/* Fills `noise` with one variate for each coordinate, from the stream `draw`: a standard normal for
 * real states, and a uniform in (0, 1) for categorical ones. */
UND_API void und_process_draw_noise(const und_process *process, const und_tile *tile, unsigned draw,
                                    double *noise);
/* Samples x from q(x_t | x_0 = clean) at the tile's times, as a deterministic function of `noise`,
 * which is distributed as above. x may alias `clean` or `noise`. Requires
 * und_has_closed_form_marginals. */
UND_API void und_process_sample_marginal(const und_process *process, const und_tile *tile,
                                         const double *clean, const double *noise, double *x);
/* Samples the standard prior, using draw indices from UND_DRAW_PRIOR. */
UND_API void und_process_sample_prior(const und_process *process, const und_tile *tile, double *x);

/* Rejects setup->process unless `support` includes it. The message starts with `subject`, such as
 * "integrator = heun", and ends with `fix`. */
UND_API bool und_check_process_support(const und_setup *setup, und_process_support support,
                                       const char *subject, const char *fix);

/* False for a plain ODE flow, which needs no score. */
UND_API bool und_process_has_noise(const und_process *process);

/* The declared properties, or those that `family` stands for. */
static inline und_process_properties und_process_get_properties(const und_process *process)
{
    if (process->properties.state_space != UND_STATE_SPACE_OF_FAMILY)
        return process->properties;
    const und_process_family family = process->family;
    if (family == UND_BINOMIAL_CHAIN)
        return (und_process_properties){.state_space = UND_CATEGORICAL_STATE,
                                        .time_domain = UND_DISCRETE_TIME,
                                        .noise_type = UND_JUMP_NOISE,
                                        .symbol_count = 2};
    return (und_process_properties){
        .state_space = UND_REAL_STATE,
        .time_domain = family == UND_GAUSSIAN_CHAIN ? UND_DISCRETE_TIME : UND_CONTINUOUS_TIME,
        .has_gaussian_marginals = family != UND_NONLINEAR};
}

static inline bool und_have_equal_properties(const und_process *a, const und_process *b)
{
    const und_process_properties p = und_process_get_properties(a);
    const und_process_properties q = und_process_get_properties(b);
    return p.state_space == q.state_space && p.time_domain == q.time_domain &&
           p.noise_type == q.noise_type && p.has_gaussian_marginals == q.has_gaussian_marginals &&
           p.symbol_count == q.symbol_count && p.has_mask_symbol == q.has_mask_symbol;
}

static inline bool und_is_chain(const und_process *process)
{
    return und_process_get_properties(process).time_domain == UND_DISCRETE_TIME;
}

static inline bool und_has_real_state(const und_process *process)
{
    return und_process_get_properties(process).state_space == UND_REAL_STATE;
}

/* Whether the noise is diagonal or general, so that the process sets `diffusion`. */
static inline bool und_has_diffusion_matrix(const und_process *process)
{
    const und_noise_type type = und_process_get_properties(process).noise_type;
    return type == UND_DIAGONAL_NOISE || type == UND_GENERAL_NOISE;
}

static inline bool und_has_state_dependent_noise(const und_process *process)
{
    return und_has_diffusion_matrix(process) &&
           process->noise_dependence != UND_STATE_INDEPENDENT_NOISE;
}

/* The number of independent Brownian motions. */
static inline size_t und_count_noise_sources(const und_process *process, size_t dim)
{
    return und_process_get_properties(process).noise_type == UND_GENERAL_NOISE
               ? process->noise_count
               : dim;
}

static inline bool und_is_categorical(const und_process *process)
{
    return und_process_get_properties(process).state_space == UND_CATEGORICAL_STATE;
}

static inline bool und_has_gaussian_marginals(const und_process *process)
{
    return und_process_get_properties(process).has_gaussian_marginals;
}

/* A chain that resamples bits at `base_rate`. */
static inline bool und_is_binomial_chain(const und_process *process)
{
    const und_process_properties properties = und_process_get_properties(process);
    return und_is_categorical(process) && und_is_chain(process) && properties.symbol_count == 2 &&
           !properties.has_mask_symbol;
}

/* Whether alpha and sigma describe q(x_t | x_0). For categorical states, alpha is the probability
 * that a symbol has not been resampled, and sigma is 1 - alpha. */
static inline bool und_has_noise_level(const und_process *process)
{
    return und_has_gaussian_marginals(process) || und_is_categorical(process);
}

/* Whether q(x_t | x_0) can be sampled without integrating from t = 0. */
static inline bool und_has_closed_form_marginals(const und_process *process)
{
    return und_has_gaussian_marginals(process) || und_is_binomial_chain(process) ||
           process->sample_marginal;
}

static inline bool und_is_linear_sde(const und_process *process)
{
    return und_has_gaussian_marginals(process) && !und_is_chain(process);
}

/* An SDE that is defined by its `drift`, with no Gaussian marginals. */
static inline bool und_is_nonlinear_sde(const und_process *process)
{
    return und_has_real_state(process) && !und_is_chain(process) &&
           !und_has_gaussian_marginals(process);
}

static inline bool und_is_gaussian_chain(const und_process *process)
{
    return und_has_gaussian_marginals(process) && und_is_chain(process);
}

/* sigma / alpha: the noise standard deviation relative to the unscaled data. Increases with t. */
static inline double und_noise_level(const und_instant *at)
{
    return at->sigma / at->alpha;
}

/* The time in [0, t_max] at which a linear process has this noise level, or the nearer end. On a
 * chain, the first step that reaches it. */
UND_API double und_process_time_at_level(const und_process *process, double level);

#endif
