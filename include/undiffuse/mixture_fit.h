/* Fits Gaussian mixtures to data by expectation maximization (EM), and selects their form by
 * cross-validation. The result does not depend on the thread count or on a seed. */
#ifndef UNDIFFUSE_MIXTURE_FIT_H
#define UNDIFFUSE_MIXTURE_FIT_H

#include <undiffuse/mixture.h>

/* Training rows in normalized units, in shuffled order. */
typedef struct und_fit_rows {
    size_t count, dim;
    const double *values; /* [count][dim] */
    double min_variance;  /* added to every fitted variance */
} und_fit_rows;

/* Reads the training rows or a subset of them, or samples a generator. In a dry run, `values` is
 * nullptr. */
UND_API und_fit_rows und_fit_rows_read(const und_setup *setup, und_arena *arena);

/* The largest component count that the search tries, which bounds its time. */
UND_API size_t und_mixture_fit_get_max_components(size_t row_count, size_t dim);
/* The number of mixtures that should_average combines. */
UND_API size_t und_mixture_fit_count_averaged(size_t row_count, size_t dim);
/* The largest number of axes of a component. */
UND_API size_t und_mixture_fit_get_max_rank(size_t dim);
UND_API double und_mixture_fit_estimate_bytes(size_t row_count, size_t dim, size_t component_count);

/* Returns the mixture of component_count components, or of the best count if that is UND_UNSET.
 * Sets *log_likelihood to its mean over held-out rows. The components are not classes. With
 * should_average, it may instead return the average of several such mixtures, which has a lower
 * variance. */
UND_API und_mixture und_mixture_fit(const und_fit_rows *rows, size_t component_count,
                                    bool should_average, double *log_likelihood, und_arena *arena);

#endif
