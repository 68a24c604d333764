/* One Gaussian component N(mean, Sigma) of a mixture under a linear measurement. Vectors are
 * contiguous, not tiles. */
#ifndef UND_GUIDANCE_KALMAN_H
#define UND_GUIDANCE_KALMAN_H

#include <undiffuse/guide.h>
#include <undiffuse/mixture.h>

typedef struct und_kalman_component {
    const und_linear_measurement *linear;
    size_t dim, axis_count;
    const double *mean, *variances, *axes; /* as in und_mixture */
    bool is_isotropic;
    /* S = B Sigma B^T + noise, and its lower Cholesky factor: [count] if `is_diagonal`, else
     * [count][count]. */
    bool is_diagonal;
    const double *covariance, *factor;
} und_kalman_component;

und_kalman_component und_kalman_create(const und_mixture *mixture, size_t index,
                                       const und_linear_measurement *linear, und_arena *arena);

/* Returns the component with a factor that ignores the missing values of observed[count]. */
und_kalman_component und_kalman_mask_missing(const und_kalman_component *component,
                                             const double *observed, und_arena *arena);

/* Returns the log-density of the values of observed[count] that are not missing. */
double und_kalman_compute_log_likelihood(const und_kalman_component *component,
                                         const double *observed, und_arena *scratch);

/* Adds Sigma B^T S^-1 (observed - B x) to x[dim]. */
void und_kalman_update(const und_kalman_component *component, const double *observed, double *x,
                       und_arena *scratch);

/* Multiplies x[dim] by Sigma, or by its symmetric square root. */
void und_kalman_apply_covariance(const und_kalman_component *component, bool is_square_root,
                                 double *x, und_arena *scratch);

/* Returns W[count][dim], such that the posterior covariance is Sigma - W^T W. */
double *und_kalman_compute_reduction(const und_kalman_component *component, und_arena *arena);

#endif
