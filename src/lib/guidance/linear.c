/* The likelihood r(x) = N(observed; B x, noise_variances) of a linear measurement. */
#include "lib/guidance/linear.h"

#include <math.h>
#include <undiffuse/matrix.h>

double *und_linear_project(const und_linear_measurement *linear, const und_tile *tile,
                           const double *x)
{
    const size_t width = tile->width;
    double *out = und_scratch(tile, linear->count);
    if (linear->rows)
        und_matrix_apply(linear->count, tile->dim, linear->rows, false, width, x, out);
    for (size_t j = 0; linear->indices && j < linear->count; j++)
        und_scale(width, 1, x + linear->indices[j] * width, out + j * width);
    return out;
}

void und_linear_back_project(const und_linear_measurement *linear, const und_tile *tile,
                             const double *values, double *x)
{
    const size_t width = tile->width;
    if (linear->rows) {
        und_matrix_apply(tile->dim, linear->count, linear->rows, true, width, values, x);
        return;
    }
    und_fill(tile->dim * width, 0, x);
    for (size_t j = 0; j < linear->count; j++)
        und_scale(width, 1, values + j * width, x + linear->indices[j] * width);
}

UND_VECTORISED double *und_linear_compute_residuals(const und_linear_measurement *linear,
                                                    const und_tile *tile, const double *observed,
                                                    const double *x)
{
    double *residuals = und_linear_project(linear, tile, x);
    const size_t size = linear->count * tile->width;
#pragma omp simd
    for (size_t i = 0; i < size; i++)
        residuals[i] = isnan(observed[i]) ? 0 : observed[i] - residuals[i];
    return residuals;
}

void und_linear_replace_projection(const und_linear_measurement *linear, const und_tile *tile,
                                   const double *targets, double *x)
{
    const size_t width = tile->width;
    if (linear->rows) {
        double *correction = und_scratch(tile, tile->dim);
        und_linear_back_project(linear, tile,
                                und_linear_compute_residuals(linear, tile, targets, x), correction);
        und_combine2(tile->dim * width, 1, x, 1, correction, x);
        return;
    }
    for (size_t j = 0; j < linear->count; j++)
        for (size_t lane = 0; lane < width; lane++)
            if (!isnan(targets[j * width + lane]))
                x[linear->indices[j] * width + lane] = targets[j * width + lane];
}

/* The noise variance plus that of a clean-data estimate at `level`, if the data is Gaussian. */
static double compute_smoothed_variance(const und_linear_measurement *linear, size_t j,
                                        double level)
{
    return linear->noise_variances[j] + und_variance_left(linear->variances[j], level);
}

double und_linear_compute_log_normalizer(const und_linear_measurement *linear, double level)
{
    double sum = 0;
    for (size_t j = 0; j < linear->count; j++)
        sum -= log(2 * M_PI * compute_smoothed_variance(linear, j, level)) / 2;
    return sum;
}

static double *rotate_to_principal_axes(const und_linear_measurement *linear, const und_tile *tile,
                                        bool inverse, double *values)
{
    if (!linear->axes)
        return values;
    double *rotated = und_scratch(tile, linear->count);
    und_matrix_apply(linear->count, linear->count, linear->axes, inverse, tile->width, values,
                     rotated);
    return rotated;
}

UND_VECTORISED static void compute_log_likelihood(const void *self, const und_tile *tile,
                                                  const double *observed, double level,
                                                  const double *x, double *log_r, double *gradient)
{
    const und_linear_measurement *linear = self;
    const size_t width = tile->width;
    double *residuals = rotate_to_principal_axes(
        linear, tile, false, und_linear_compute_residuals(linear, tile, observed, x));
    und_fill(width, 0, log_r);
    for (size_t j = 0; j < linear->count; j++) {
        const double precision = 1 / compute_smoothed_variance(linear, j, level);
        double *residual = residuals + j * width;
#pragma omp simd
        for (size_t lane = 0; lane < width; lane++) {
            log_r[lane] -= precision / 2 * residual[lane] * residual[lane];
            residual[lane] *= precision;
        }
    }
    und_linear_back_project(linear, tile, rotate_to_principal_axes(linear, tile, true, residuals),
                            gradient);
}

/* The variance along each row of a kernel with diagonal covariance. */
static double *project_variance(const und_linear_measurement *linear, const und_tile *tile,
                                const double *variance)
{
    if (linear->indices)
        return und_linear_project(linear, tile, variance);
    double *squares = und_take(tile->scratch, linear->count * tile->dim, sizeof *squares);
    for (size_t i = 0; i < linear->count * tile->dim; i++)
        squares[i] = linear->rows[i] * linear->rows[i];
    return und_linear_project(&(und_linear_measurement){.count = linear->count, .rows = squares},
                              tile, variance);
}

/* Matheron's rule: moving a sample toward a noise-perturbed observation by the Kalman gain yields a
 * sample from the product distribution. */
UND_VECTORISED static void multiply_by_likelihood(const void *self, const und_tile *tile,
                                                  const double *observed, double power,
                                                  const double *variance, double *x)
{
    const und_linear_measurement *linear = self;
    const size_t width = tile->width;
    const double *projected_variances = project_variance(linear, tile, variance);
    const double *values = und_linear_project(linear, tile, x);
    double *targets = und_scratch(tile, linear->count);
    und_normals(&tile->noise, UND_DRAW_GUIDE, linear->count, width, targets);
    for (size_t j = 0; j < linear->count; j++) {
        const double noise_variance = linear->noise_variances[j] / power;
        const double std = sqrt(noise_variance);
#pragma omp simd
        for (size_t i = j * width; i < (j + 1) * width; i++) {
            double gain = noise_variance > 0
                              ? projected_variances[i] / (projected_variances[i] + noise_variance)
                              : 1;
            targets[i] = (1 - gain) * values[i] + gain * (observed[i] + std * targets[i]);
        }
    }
    und_linear_replace_projection(linear, tile, targets, x);
}

static void compute_center(const void *self, const und_tile *tile, const double *observed,
                           double *out)
{
    und_linear_back_project(self, tile, observed, out);
}

static void compute_log_odds(const void *self, const und_tile *tile, const double *observed,
                             double *out)
{
    const und_linear_measurement *linear = self;
    double *odds = und_scratch(tile, linear->count);
    for (size_t j = 0; j < linear->count; j++)
        for (size_t i = j * tile->width; i < (j + 1) * tile->width; i++)
            odds[i] = isnan(observed[i]) ? 0 : (observed[i] - 0.5) / linear->noise_variances[j];
    und_linear_back_project(linear, tile, odds, out);
}

und_evidence und_evidence_create_linear(const und_linear_measurement *measurement, size_t dim)
{
    const double relative_tolerance = 1e-12;
    double min_variance = INFINITY, max_variance = 0;
    for (size_t j = 0; j < measurement->count; j++) {
        min_variance = fmin(min_variance, measurement->noise_variances[j]);
        max_variance = fmax(max_variance, measurement->noise_variances[j]);
    }
    const bool is_isotropic = measurement->count == dim &&
                              max_variance - min_variance < relative_tolerance * min_variance;
    return (und_evidence){.self = measurement,
                          .rows = measurement->count,
                          .weigh = compute_log_likelihood,
                          .multiply = multiply_by_likelihood,
                          .least_variance = min_variance,
                          .centre = is_isotropic ? compute_center : nullptr,
                          .log_odds = measurement->indices ? compute_log_odds : nullptr,
                          .linear = measurement};
}
