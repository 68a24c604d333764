/* Parsing of the std and covariance parameters, shared by `gaussian` and `mixture`. */
#ifndef UND_DATA_COMMON_COVARIANCE_PARAMS_H
#define UND_DATA_COMMON_COVARIANCE_PARAMS_H

#include <undiffuse/matrix.h>
#include <undiffuse/mixture.h>

#include <float.h>
#include <math.h>

/* Relative to the diagonal; allows for a matrix that was computed in single precision. */
static constexpr double asymmetry_tolerance = 1e-6;

/* Component k has the standard deviation std[k * component_stride + i * coordinate_stride]. */
static inline void set_diagonal_variances(und_mixture *mixture, const double *std,
                                          size_t component_stride, size_t coordinate_stride,
                                          und_arena *arena)
{
    double *variances = und_take(arena, mixture->count * mixture->dim, sizeof *variances);
    for (size_t k = 0; k < mixture->count; k++)
        for (size_t i = 0; i < mixture->dim; i++) {
            double deviation = std[k * component_stride + i * coordinate_stride];
            variances[k * mixture->dim + i] = deviation * deviation;
        }
    mixture->variances = variances;
}

static inline bool check_symmetric(size_t dim, const double *matrix, const char *name,
                                   const char *key, const und_setup *setup)
{
    for (size_t i = 0; i < dim; i++)
        for (size_t j = 0; j < i; j++) {
            double below = matrix[i * dim + j];
            double above = matrix[j * dim + i];
            double scale = sqrt(fabs(matrix[i * dim + i] * matrix[j * dim + j]));
            if (fabs(below - above) > asymmetry_tolerance * scale)
                return und_refuse(setup, key,
                                  "%s must be symmetric, but row %zu, column %zu is %g and the "
                                  "transposed entry is %g",
                                  name, i + 1, j + 1, below, above);
        }
    return true;
}

/* Diagonalizes `matrices`, which holds one covariance for each component or one for all. */
static inline bool set_covariances(und_mixture *mixture, const und_array *matrices, const char *key,
                                   const und_setup *setup)
{
    const size_t dim = mixture->dim;
    if (!und_check_memory((double)(mixture->count * dim * dim) * sizeof(double), key, setup->error))
        return false;
    double *variances = und_take(setup->arena, mixture->count * dim, sizeof *variances);
    double *axes = und_take(setup->arena, mixture->count * dim * dim, sizeof *axes);
    bool is_shared = matrices->count == dim * dim;
    for (size_t k = 0; k < mixture->count; k++) {
        const double *matrix = matrices->values + (is_shared ? 0 : k * dim * dim);
        const char *name =
            is_shared ? "the covariance" : und_format(setup->arena, "covariance %zu", k + 1);
        if (!check_symmetric(dim, matrix, name, key, setup))
            return false;

        double *values = variances + k * dim;
        und_symmetric_eigen(dim, matrix, values, axes + k * dim * dim);
        if (values[dim - 1] < -(double)dim * DBL_EPSILON * values[0])
            return und_refuse(setup, key,
                              "%s must be positive semi-definite, but it has the eigenvalue %g; "
                              "check that no correlation exceeds 1",
                              name, values[dim - 1]);
        for (size_t i = 0; i < dim; i++)
            values[i] = fmax(values[i], 0);
    }
    mixture->variances = variances;
    mixture->axes = axes;
    return true;
}

#endif
