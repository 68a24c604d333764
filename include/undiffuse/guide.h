/* Guides: sampling from the model's distribution multiplied by a likelihood r(x) of the clean data.
 *
 * Most guides only describe r, as an und_evidence, and call und_guide_by_evidence. */
#ifndef UNDIFFUSE_GUIDE_H
#define UNDIFFUSE_GUIDE_H

#include <undiffuse/integrator.h>

enum { UND_MAX_GUIDE_OUTPUTS = 2 };
/* The most measurements for which the twist uses the model's Jacobian. Each costs one backward pass
 * per step. */
enum { UND_MAX_JACOBIAN_ROWS = 64 };

/* An extra output stored with each sample, such as its observed values. */
typedef struct und_guide_output {
    const char *name, *long_name;
    enum { UND_LIKE_A_STATE, UND_MEASUREMENTS, UND_ONE_NUMBER } shape;
    size_t rows;
    /* Any thread. Fills out[rows][width] in original units, from the tile's particles alone. */
    void (*fill)(const void *self, const und_tile *tile, double *out);
    const void *self;
} und_guide_output;

typedef struct und_guide {
    const void *self;
    const und_model *model; /* the integrator's model: setup->model or a wrapper of it */
    size_t state_rows;      /* of tile->guide_state, which persists between steps */

    /* Optional hooks, any thread. `begin` receives the initial states. `prepare` and `correct` run
     * before and after each step; scratch allocated in `prepare` stays valid in `correct`. `finish`
     * receives the final states, if they represent clean data. */
    void (*begin)(const void *self, und_step *step);
    void (*prepare)(const void *self, und_step *step);
    void (*correct)(const void *self, und_step *step);
    void (*finish)(const void *self, und_step *step);

    /* The number of sequential Monte Carlo candidates per sample, or 0 for no resampling. The guide
     * adds to their log-weights, which are row 0 of tile->guide_state, and the engine resamples. */
    size_t candidates;

    /* Optional. The unguided reverse process samples the posterior if it starts at `entry_time`
     * from the states that `enter` sets. If the run permits that, it replaces all of the above. */
    double entry_time;
    void (*enter)(const void *self, und_step *step);

    const und_data *posterior;  /* the exact posterior, if known */
    bool starts_from_posterior; /* the exact prior is the noised posterior, not the noised data */
    size_t particles;           /* the number of observations to restore; 0 for no limit */
    und_guide_output outputs[UND_MAX_GUIDE_OUTPUTS]; /* unused entries have a nullptr name */
    und_process_support support;

    /* Optional, any thread. Advances step->x in place of the integrator. */
    void (*advance)(const void *self, und_step *step);
    const und_data *start_data; /* if set, the exact prior is this distribution, noised */
    size_t extra_evaluations;   /* model calls per evaluation of `model`, beyond the first */
    int method;                 /* the value of the `method` key that runs */
    bool is_approximate;        /* the method is not a posterior sampler */
    bool needs_pilot;           /* `candidates` is an initial value, which a pilot run adjusts */
    bool has_one_observation;   /* all particles have the same target distribution */
    /* Whether the candidates' mean weight, times exp(log_evidence_offset), estimates the evidence:
     * the integral of p(x) r(x). */
    bool estimates_evidence;
    double log_evidence_offset;
    /* The log-evidence under the model and under the data, or nullptr without a closed form. */
    const double *model_log_evidence, *data_log_evidence;
} und_guide;

/* The measurement y = B x + Gaussian noise in normalized units, where the rows of B are orthonormal
 * and the noise components are independent. An observed value of NaN is missing. */
typedef struct und_linear_measurement {
    size_t count;
    const size_t *indices;         /* [count] selected coordinates, or nullptr */
    const double *rows;            /* [count][dim]: B, if indices is nullptr */
    const double *noise_variances; /* [count]: all positive, or all 0 */
    const double *singular_values; /* [count] of the original matrix, or nullptr for 1 */
    /* The data's variances[count] along the rows or, if axes[count][count] is set, along those
     * linear combinations of them. */
    const double *variances, *axes;
} und_linear_measurement;

/* The likelihood r(x). Callbacks run on any thread, in normalized units. `observed` is the output
 * of `observe`. */
typedef struct und_evidence {
    const void *self;
    size_t rows;
    /* Optional. Fills observed[rows][width] with the values that r depends on, for each
     * particle. */
    void (*observe)(const void *self, const und_tile *tile, double *observed);
    /* Computes the log-likelihood log_r[width], with a maximum near 0, and gradient[dim][width] at
     * x. If level > 0, x is a denoised estimate made at that noise level, and r should be smoothed
     * accordingly. Any smoothing gives the correct posterior; a better one needs fewer
     * candidates. */
    void (*weigh)(const void *self, const und_tile *tile, const double *observed, double level,
                  const double *x, double *log_r, double *gradient);

    /* Optional, for a Gaussian or delta r. Transforms x, a sample of a Gaussian with any mean and
     * variance[dim][width], into a sample of that Gaussian times r^power. */
    void (*multiply)(const void *self, const und_tile *tile, const double *observed, double power,
                     const double *variance, double *x);
    double least_variance; /* the minimum variance of such an r over all directions */
    /* Optional, when r is N(x; center, least_variance I). Fills center[dim][width]. */
    void (*centre)(const void *self, const und_tile *tile, const double *observed, double *center);
    /* Optional, for binary data when r factorizes. out[dim][width] = log r(1) - log r(0). */
    void (*log_odds)(const void *self, const und_tile *tile, const double *observed, double *out);

    const und_linear_measurement *linear; /* set by und_evidence_create_linear */
    /* `weigh` ignores `level`, and returns log r itself: -infinity where r is 0. The library then
     * does the smoothing, and conditions a model with a closed form exactly. */
    bool is_unsmoothed;
    bool has_one_observation; /* `observe` returns the same values for all particles */
    double log_offset;        /* added to log r in the log-evidence */
} und_evidence;

/* Returns the evidence of a linear measurement, which must outlive it. The caller sets `observe`,
 * whose `self` argument is `measurement`. */
UND_API und_evidence und_evidence_create_linear(const und_linear_measurement *measurement,
                                                size_t dim);

/* The values of the `method` key. UND_PAPER is the approximation of Sohl-Dickstein et al. 2015. */
enum {
    UND_POSTERIOR,
    UND_PAPER,
    UND_DPS,
    UND_PIGDM,
    UND_MMPS,
    UND_DAPS,
    UND_REPAINT,
    UND_FEYNMAN_KAC,
};
/* Terminated by nullptr. */
UND_API extern const char *const und_guidance_method_names[];

/* The parameters common to guides: include und_guidance_params in the plugin's table. */
typedef struct und_guidance {
    int method;
    size_t candidates;
    bool ramp;
    double step_size;
    size_t resamplings, iterations;
    int twist;
} und_guidance;

UND_API extern const und_param und_guidance_params[];

/* Rejects keys that guidance->method does not use. */
UND_API bool und_guidance_check(const und_guidance *guidance, const und_setup *setup);

/* Sets the model, state size and callbacks of *guide. *evidence is copied. */
UND_API bool und_guide_by_evidence(const und_evidence *evidence, const und_guidance *guidance,
                                   const und_setup *setup, und_guide *guide);

/* Call after und_guide_by_evidence, so that the defaults that it chose appear in `resolved`. */
UND_API void und_guidance_store_defaults(und_guidance *guidance, const und_guide *guide);

/* The posterior variance of a Gaussian coordinate with prior `variance`, observed with noise of
 * standard deviation `level`. */
static inline double und_variance_left(double variance, double level)
{
    return 1 / (1 / variance + 1 / (level * level));
}

#endif
