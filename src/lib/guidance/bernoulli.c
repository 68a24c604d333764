/* Guidance for a binomial chain. Each bit is set to 1 with probability
 * c d / (c d + (1 - c)(1 - d)), where c is the model's probability and d is the evidence's.
 * For Sohl-Dickstein et al. 2015, d is r(1).
 *
 * For the posterior, d comes from a twist: the expected r given each state of a bit, assuming
 * independent bits. The candidates' weights correct for that assumption. */
#include "lib/guidance/guidance.h"

#include <undiffuse/vector_math.h>

/* Keeps d away from 0 and 1, so that evidence against a model rate of 0 or 1 does not give 0 /
 * 0. */
static constexpr double probability_epsilon = 1e-12;
/* The twist clamps each bit's data mean to [min_rate, 1 - min_rate]. */
static constexpr double min_rate = 0.02;

static void allocate_rates(const void *, und_step *step)
{
    step->kernel = und_scratch(step->tile, step->tile->dim);
}

/* The probability that a clean bit is 1, given that its current value is 0, and given that it is
 * 1. */
typedef struct clean_bit_posterior {
    double if_zero, if_one;
} clean_bit_posterior;

static clean_bit_posterior compute_clean_bit_posterior(const und_step *step, size_t bit)
{
    const double rate = fmin(fmax(step->dynamics->data->mean[bit], min_rate), 1 - min_rate);
    const double retention = step->to->alpha;
    const double resampled_one = (1 - retention) * step->dynamics->process->base_rate;
    const double resampled_zero = 1 - retention - resampled_one;
    return (clean_bit_posterior){
        .if_zero = rate * resampled_zero / (resampled_zero + (1 - rate) * retention),
        .if_one = rate * (retention + resampled_one) / (resampled_one + rate * retention)};
}

UND_VECTORISED static void resample_bits(const void *context, und_step *step)
{
    const und_guidance_context *self = context;
    const und_tile *tile = step->tile;
    const size_t width = tile->width;
    const bool is_twisted = self->guidance.method == UND_POSTERIOR;
    const double power = und_guidance_get_power(self, step);
    double *log_odds = und_scratch(tile, tile->dim);
    double *u = und_scratch(tile, tile->dim);
    self->evidence.log_odds(self->evidence.self, tile,
                            und_guidance_get_row(step, UND_OBSERVATION_ROW), log_odds);
    und_uniforms(&tile->noise, UND_DRAW_GUIDE, tile->dim, width, u);

    double *x = step->x;
    const double *rates = step->kernel;
    double *log_weight = und_guidance_get_row(step, UND_LOG_WEIGHT_ROW);
    double *log_twist = und_guidance_get_row(step, UND_LOG_TWIST_ROW);
    und_combine2(width, 1, log_weight, -1, log_twist, log_weight);
    und_fill(width, 0, log_twist);
    for (size_t bit = 0, row = 0; bit < tile->dim; bit++, row += width) {
        const clean_bit_posterior clean =
            is_twisted ? compute_clean_bit_posterior(step, bit) : (clean_bit_posterior){0, 1};
#pragma omp simd
        for (size_t lane = 0; lane < width; lane++) {
            double d = probability_epsilon +
                       (1 - 2 * probability_epsilon) / (1 + und_exp(-power * log_odds[row + lane]));
            double likelihood_if_one = d * clean.if_one + (1 - d) * (1 - clean.if_one);
            double likelihood_if_zero = d * clean.if_zero + (1 - d) * (1 - clean.if_zero);
            double weight_of_one = rates[row + lane] * likelihood_if_one;
            double normalizer = weight_of_one + (1 - rates[row + lane]) * likelihood_if_zero;
            bool is_one = u[row + lane] * normalizer < weight_of_one;
            x[row + lane] = is_one ? 1 : 0;
            log_weight[lane] += und_log(normalizer);
            log_twist[lane] += und_log(is_one ? likelihood_if_one : likelihood_if_zero);
        }
    }
}

/* The weights use d, which is r normalized over the two values of each bit. The evidence needs
 * those normalizers; an unobserved bit has r = 1 at both values. */
static bool add_log_normalizer(und_guidance_context *self, const und_setup *setup, und_guide *guide)
{
    const und_linear_measurement *linear = self->evidence.linear;
    guide->estimates_evidence &= linear != nullptr;
    if (!guide->estimates_evidence)
        return true;
    guide->log_evidence_offset += M_LN2 * (double)(setup->data->dim - linear->count);
    for (size_t j = 0; j < linear->count && linear->noise_variances[j] > 0; j++) {
        const double y = self->observation[j], variance = linear->noise_variances[j];
        double log_r[2] = {-y * y / (2 * variance), -(y - 1) * (y - 1) / (2 * variance)};
        guide->log_evidence_offset +=
            und_normalize_log_weights(2, log_r) - log(2 * M_PI * variance) / 2;
    }
    return true;
}

const und_guidance_method und_bernoulli_guidance_method = {.configure = add_log_normalizer,
                                                           .begin = und_guidance_observe,
                                                           .prepare = allocate_rates,
                                                           .correct = resample_bits};
