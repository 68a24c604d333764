/* Compares a plugin's analytic derivatives with central differences of its values. */
#ifndef UND_CONFORMANCE_FINITE_DIFFERENCES_H
#define UND_CONFORMANCE_FINITE_DIFFERENCES_H

#include "app/conformance/conformance.h"

/* A function from each lane's x[dim] to out[row_count][width]. */
typedef struct und_vector_function {
    void (*evaluate)(const void *self, und_tile *tile, const double *x, double *out);
    const void *self;
    size_t row_count;
    double scale; /* characteristic length scale */
} und_vector_function;

/* Results are allocated in the tile's scratch arena. */

/* [row_count][width]: the directional derivative at x along direction[dim][width]. */
double *und_compute_directional_derivative(const und_vector_function *function, und_tile *tile,
                                           const double *x, const double *direction);
/* [width]: the divergence of a function whose row_count is dim. */
double *und_compute_numerical_divergence(const und_vector_function *function, und_tile *tile,
                                         const double *x);
/* [width]: each lane's inner product of a and b, which are [dim][width]. */
double *und_compute_lane_dot_products(const und_tile *tile, const double *a, const double *b);

/* Returns the 90th percentile of |actual - expected|, relative to the mean magnitude. The largest
 * 10% are excluded because a finite difference across a nonsmooth point is meaningless. Any
 * non-finite value gives infinity. */
double und_compute_relative_error(size_t count, const double *actual, const double *expected,
                                  und_arena *scratch);

/* Records a check that passes if relative_error is within the finite-difference tolerance. */
void und_check_record_relative_error(und_check_context *context, const char *description,
                                     double relative_error);

#endif
