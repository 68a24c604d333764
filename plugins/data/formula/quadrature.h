/* An unnormalized log-density, sampled at the centers of a box's cells. */
#ifndef UND_DATA_FORMULA_QUADRATURE_H
#define UND_DATA_FORMULA_QUADRATURE_H

#include <undiffuse/formula.h>
#include <undiffuse/lattice.h>

typedef struct quadrature_grid {
    und_lattice lattice;
    double *density; /* at each node, relative to the peak */
    double log_peak;
    size_t undefined_node; /* the first node where the formula is NaN or +inf, or SIZE_MAX */
} quadrature_grid;

/* Undefined nodes get density 0. */
quadrature_grid und_quadrature_sample_box(const und_formula *log_density, size_t dim,
                                          const und_span *box, und_arena *arena);

/* Returns the integral of `density`, and writes its mean[dim] and covariance[dim][dim]. */
double und_quadrature_compute_moments(const quadrature_grid *self, double *mean,
                                      double *covariance);
/* Returns the integral of `density` over the nodes outside `box`. */
double und_quadrature_integrate_outside(const quadrature_grid *self, const und_span *box);
/* Returns the relative change in the integral when the cells are three times as wide. */
double und_quadrature_estimate_error(const quadrature_grid *self);
/* Returns the standard deviation of a Gaussian with the same maximum curvature, or 0 if `density`
 * has a jump or a kink. */
double und_quadrature_find_smallest_scale(const quadrature_grid *self);

#endif
