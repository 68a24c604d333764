/* A twist estimates E[r(x_0) | x_t]. Each one here takes x_0 to be Gaussian, with the model's
 * denoiser D as its mean and, by Tweedie's formula, the covariance C = (sigma^2 / alpha) J, where J
 * is the Jacobian of D. */
#ifndef UND_GUIDANCE_TWIST_H
#define UND_GUIDANCE_TWIST_H

#include "lib/guidance/guidance.h"

struct und_twist {
    und_instant at; /* sigma > 0 */
    const double *observed;
    double *log_value; /* [width]; holds the previous step's value on entry */
    double *gradient;  /* [dim][width], of log_value with respect to x */
    double *curvature; /* [width]: minus its second derivative along the gradient */
};

/* Fills clean[dim][width] with D, and pullbacks with J^T cotangents; both are
 * [probe_count][dim][width]. */
void und_twist_denoise(und_step *step, const und_instant *at, size_t probe_count,
                       const double *cotangents, double *clean, double *pullbacks);

/* A sum of Gaussians in B x that approximates r, so that its convolution has a closed form. */
typedef struct und_surrogate {
    und_linear_measurement linear; /* B, and the variances that the Gaussians share */
    size_t count;
    const double *centers;     /* [count][linear.count] */
    const double *log_weights; /* [count] */
} und_surrogate;

/* Returns nullptr if r is better served by und_compute_laplace_twist, or no surrogate is found. */
const und_surrogate *und_surrogate_fit(const und_guidance_context *self, const und_setup *setup);

/* The values of und_guidance_context's compute_twist. */

/* N(y; B D, noise + B C B^T), for a linear measurement. */
void und_compute_linear_twist(const und_guidance_context *self, und_step *step, und_twist *twist);
/* The same for each Gaussian of self->surrogate. */
void und_compute_surrogate_twist(const und_guidance_context *self, und_step *step,
                                 und_twist *twist);
/* Laplace's approximation along C grad log r, for any smooth r. */
void und_compute_laplace_twist(const und_guidance_context *self, und_step *step, und_twist *twist);
/* r at D, smoothed by the evidence itself. */
void und_compute_smoothed_twist(const und_guidance_context *self, und_step *step, und_twist *twist);

/* The exception: for a linear measurement, from the score alone. */
void und_compute_replacement_twist(const und_guidance_context *self, und_step *step,
                                   und_twist *twist);

/* out[width] = the sum over rows of a[row_count][width] times b[row_count][width]. */
void und_sum_row_products(size_t row_count, size_t width, const double *a, const double *b,
                          double *out);

#endif
