/* Vectorized arithmetic on arrays of doubles. */
#ifndef UNDIFFUSE_ARRAY_MATH_H
#define UNDIFFUSE_ARRAY_MATH_H

#include <undiffuse/export.h>

#include <stddef.h>

/* Elementwise out = value, a x, a x + b y and a x + b y + c z, over `count` values. `out` may alias
 * an input. */
UND_API void und_fill(size_t count, double value, double *out);
UND_API void und_scale(size_t count, double a, const double *x, double *out);
UND_API void und_combine2(size_t count, double a, const double *x, double b, const double *y,
                          double *out);
UND_API void und_combine3(size_t count, double a, const double *x, double b, const double *y,
                          double c, const double *z, double *out);

/* Replaces each column of log-weights in values[rows][width] with weights that sum to 1. Unless it
 * is nullptr, effective_sizes[width] receives each column's (sum of w)^2 / sum of w^2. */
UND_API void und_softmax(size_t rows, size_t width, double *values, double *effective_sizes);

/* Whether each of the values is 0 or 1. */
UND_API bool und_all_bits(size_t count, const double *values);

#endif
