/* The Gaussian with the data's mean and covariance. */
#include "lib/data/sample.h"

#include <undiffuse/matrix.h>
#include <undiffuse/mixture.h>

#include <math.h>

enum { MAX_ALWAYS_FULL_DIM = 64 };
enum { MATRIX_COPY_COUNT = 5 }; /* the input, the axes, and the eigensolver's copy and workspace */

/* With few rows, the covariance is a low-rank matrix plus the dequantization variance, which must
 * then be the same in every coordinate. */
static bool has_low_rank(const und_data *data)
{
    if (!data->count || data->cropped || data->covariance || data->dim <= MAX_ALWAYS_FULL_DIM ||
        2 * data->count > data->dim)
        return false;
    for (size_t i = 1; i < data->dim; i++)
        if (und_data_get_dequantization_variance(data, i) !=
            und_data_get_dequantization_variance(data, 0))
            return false;
    return true;
}

double und_gaussian_fit_estimate_bytes(const und_data *data)
{
    const size_t row_count = has_low_rank(data) ? data->count : data->dim;
    return MATRIX_COPY_COUNT * (double)row_count * (double)data->dim * sizeof(double);
}

static void fit_low_rank(const und_data *data, und_arena *arena, double *variances,
                         und_mixture *gaussian)
{
    const size_t dim = data->dim;
    und_arena *scratch = und_arena_new();
    double *rows = und_take(scratch, data->count * dim, sizeof *rows);
    const double weight = 1 / sqrt((double)data->count);
    for (size_t k = 0; k < data->count; k++) {
        data->read(data->self, k, nullptr, rows + k * dim);
        und_combine2(dim, weight, rows + k * dim, -weight, data->mean, rows + k * dim);
    }
    double *axes = und_take(arena, data->count * dim, sizeof *axes);
    gaussian->rank =
        und_compute_principal_axes(data->count, dim, rows, data->count, variances, axes);
    gaussian->axes = gaussian->rank ? axes : nullptr;
    for (size_t i = 0; i < dim; i++)
        variances[i] += und_data_get_dequantization_variance(data, 0);
    und_arena_free(scratch);
}

und_mixture und_gaussian_fit(const und_data *data, und_arena *arena)
{
    static const double unit_weight = 1;
    const size_t dim = data->dim;
    double *variances = und_take(arena, dim, sizeof *variances);
    und_mixture gaussian = {.dim = dim,
                            .count = 1,
                            .weights = &unit_weight,
                            .means = data->mean,
                            .variances = variances};
    if (has_low_rank(data)) {
        fit_low_rank(data, arena, variances, &gaussian);
        return gaussian;
    }
    und_arena *scratch = und_arena_new();
    double *axes = und_take(arena, dim * dim, sizeof *axes);
    und_symmetric_eigen(dim, und_data_covariance(data, scratch), variances, axes);
    und_arena_free(scratch);
    gaussian.axes = axes;
    return gaussian;
}
