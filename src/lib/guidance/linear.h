/* Operations on a linear measurement. Results are in the tile's scratch arena. */
#ifndef UND_GUIDANCE_LINEAR_H
#define UND_GUIDANCE_LINEAR_H

#include <undiffuse/guide.h>

/* Returns B x, as [count][width]. */
double *und_linear_project(const und_linear_measurement *linear, const und_tile *tile,
                           const double *x);
/* Sets x[dim][width] to B^T values. */
void und_linear_back_project(const und_linear_measurement *linear, const und_tile *tile,
                             const double *values, double *x);
/* Returns observed - B x, which is 0 where `observed` is missing. */
double *und_linear_compute_residuals(const und_linear_measurement *linear, const und_tile *tile,
                                     const double *observed, const double *x);
/* Replaces B x by targets[count][width], except where a target is NaN. */
void und_linear_replace_projection(const und_linear_measurement *linear, const und_tile *tile,
                                   const double *targets, double *x);
/* Returns the term that normalizes the evidence's `weigh` at `level` to a density of y. */
double und_linear_compute_log_normalizer(const und_linear_measurement *linear, double level);

static inline bool und_linear_is_noise_free(const und_linear_measurement *linear)
{
    return linear->noise_variances[0] == 0;
}

#endif
