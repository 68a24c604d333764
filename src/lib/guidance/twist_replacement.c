/* A twist for a linear measurement that does not take x_0 to be Gaussian. By Bayes' rule,
 *
 *     p(y | x) is about N(y; B x / alpha, noise + level^2) p_t(x') / p_t(x),
 *
 * where x' is x with B x moved to the observation. The density ratio is the integral of the score
 * from x to x'. The Gaussian twist instead favors the boundary between two modes if D passes
 * through y there, even when neither mode fits y. */
#include "lib/guidance/linear.h"
#include "lib/guidance/twist.h"

#include <math.h>

/* Adds the integral by Simpson's rule to log_value[width]. Fills scores[3][dim][width] with the
 * score at x, the midpoint and x'. */
static void integrate_score(und_step *step, const und_instant *at, const double *displacement,
                            double *scores, double *log_value)
{
    static const double weights[3] = {1.0 / 6, 4.0 / 6, 1.0 / 6};
    const und_tile *tile = step->tile;
    double *x = und_scratch(tile, tile->dim), *slope = und_scratch(tile, 1);
    for (size_t node = 0; node < 3; node++, scores += step->size) {
        und_combine2(step->size, 1, step->x, (double)node / 2, displacement, x);
        und_predict(step, UND_SCORE, at, x, scores);
        und_sum_row_products(tile->dim, tile->width, scores, displacement, slope);
        und_combine2(tile->width, 1, log_value, weights[node], slope, log_value);
    }
}

void und_compute_replacement_twist(const und_guidance_context *self, und_step *step,
                                   und_twist *twist)
{
    const und_linear_measurement *linear = self->evidence.linear;
    const und_tile *tile = step->tile;
    const size_t width = tile->width, size = step->size;
    const double alpha = twist->at.alpha, squared_level = pow(und_noise_level(&twist->at), 2);
    und_fill(width, 0, twist->log_value);
    und_fill(width, 0, twist->curvature);
    if (alpha == 0) {
        und_fill(size, 0, twist->gradient);
        return;
    }
    double *displacement = und_scratch(tile, tile->dim), *scores = und_scratch(tile, 3 * tile->dim);
    und_scale(size, 1 / alpha, step->x, displacement);
    double *shifts = und_linear_compute_residuals(linear, tile, twist->observed, displacement);
    for (size_t j = 0, i = 0; j < linear->count; j++) {
        const double variance = linear->noise_variances[j] + squared_level;
        const double log_normalizer = log(2 * M_PI * variance) / 2;
        for (size_t lane = 0; lane < width; lane++, i++) {
            twist->log_value[lane] -= shifts[i] * shifts[i] / (2 * variance) + log_normalizer;
            shifts[i] *= alpha * squared_level / variance;
        }
    }
    und_linear_back_project(linear, tile, shifts, displacement);
    integrate_score(step, &twist->at, displacement, scores, twist->log_value);

    /* x' depends on B x only through the fraction noise / (noise + level^2). */
    const double *end_score = scores + 2 * size;
    double *terms = und_linear_project(linear, tile, end_score);
    for (size_t j = 0, i = 0; j < linear->count; j++) {
        const double gain = squared_level / (linear->noise_variances[j] + squared_level);
        for (size_t lane = 0; lane < width; lane++, i++)
            terms[i] = isnan(twist->observed[i])
                           ? 0
                           : shifts[i] / (twist->at.sigma * twist->at.sigma) - gain * terms[i];
    }
    und_linear_back_project(linear, tile, terms, twist->gradient);
    und_combine3(size, 1, twist->gradient, 1, end_score, -1, scores, twist->gradient);
}
