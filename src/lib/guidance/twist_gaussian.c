/* The twists that convolve Gaussians in B x with the denoiser's covariance B C B^T. */
#include "lib/guidance/linear.h"
#include "lib/guidance/twist.h"

#include <float.h>
#include <undiffuse/vector_math.h>

/* Added to B C B^T, as a fraction of its value for Gaussian data. It bounds the twist's precision
 * where the model is certain of x_0. */
static constexpr double variance_floor_fraction = 1e-3;
/* A surrogate is corrected where r exceeds it by more than this factor. */
static constexpr double max_surrogate_ratio = 4;

/* The distribution of y = B x_0 + noise given x_t, in each lane. */
typedef struct predictive_distribution {
    const und_tile *tile;
    size_t count;
    double *clean;          /* D */
    double *jacobian;       /* B J: [count][dim][width] */
    double *factor;         /* lower Cholesky factor of the covariance: [count][count][width] */
    double *log_normalizer; /* [width] */
} predictive_distribution;

static double *get_entry(const predictive_distribution *self, size_t j, size_t k)
{
    return self->factor + (j * self->count + k) * self->tile->width;
}

static void compute_jacobian(const predictive_distribution *self,
                             const und_linear_measurement *linear, und_step *step,
                             const und_instant *at)
{
    const size_t dim = self->tile->dim, width = self->tile->width;
    double *cotangents = und_scratch(self->tile, self->count * dim);
    if (linear->indices)
        und_fill(self->count * dim * width, 0, cotangents);
    for (size_t j = 0; linear->indices && j < self->count; j++)
        und_fill(width, 1, cotangents + (j * dim + linear->indices[j]) * width);
    for (size_t i = 0; linear->rows && i < self->count * dim; i++)
        for (size_t lane = 0; lane < width; lane++)
            cotangents[i * width + lane] = linear->rows[i];
    und_twist_denoise(step, at, self->count, cotangents, self->clean, self->jacobian);
}

/* Factors the lower triangle in place. A lane whose matrix is not positive definite gets a
 * log_normalizer that is not finite. */
UND_VECTORISED static void factor_covariance(const predictive_distribution *self)
{
    const size_t width = self->tile->width;
    und_fill(width, 0, self->log_normalizer);
    for (size_t j = 0; j < self->count; j++)
        for (size_t k = 0; k <= j; k++) {
            double *entry = get_entry(self, j, k);
            const double *pivot = get_entry(self, k, k);
            for (size_t l = 0; l < k; l++) {
                const double *a = get_entry(self, j, l), *b = get_entry(self, k, l);
#pragma omp simd
                for (size_t lane = 0; lane < width; lane++)
                    entry[lane] -= a[lane] * b[lane];
            }
            if (k < j) {
#pragma omp simd
                for (size_t lane = 0; lane < width; lane++)
                    entry[lane] /= pivot[lane];
                continue;
            }
#pragma omp simd
            for (size_t lane = 0; lane < width; lane++) {
                self->log_normalizer[lane] -= und_log(2 * M_PI * entry[lane]) / 2;
                entry[lane] = sqrt(fabs(entry[lane]));
            }
        }
}

/* A learned Jacobian need not be positive definite. Such a lane uses the variance for Gaussian
 * data, plus the variance that the noise in x_t causes in D. */
static void use_diagonal_covariance(const predictive_distribution *self,
                                    const und_linear_measurement *linear, const und_instant *at,
                                    size_t lane)
{
    const size_t dim = self->tile->dim, width = self->tile->width;
    self->log_normalizer[lane] = 0;
    for (size_t j = 0; j < self->count; j++) {
        double variance = linear->noise_variances[j] +
                          und_variance_left(linear->variances[j], und_noise_level(at));
        for (size_t i = j * dim; i < (j + 1) * dim; i++)
            variance += pow(at->sigma * self->jacobian[i * width + lane], 2);
        for (size_t k = 0; k <= j; k++)
            get_entry(self, j, k)[lane] = k == j ? sqrt(variance) : 0;
        self->log_normalizer[lane] -= log(2 * M_PI * variance) / 2;
    }
}

/* `observed` marks missing values, and may be nullptr. Each gets a constant variance and no
 * covariance, so that it does not affect the weights. */
static predictive_distribution predict_measurement(const und_linear_measurement *linear,
                                                   und_step *step, const und_instant *at,
                                                   const double *observed)
{
    const und_tile *tile = step->tile;
    const size_t count = linear->count, width = tile->width, size = tile->dim * width;
    const predictive_distribution self = {tile,
                                          count,
                                          und_scratch(tile, tile->dim),
                                          und_scratch(tile, count * tile->dim),
                                          und_scratch(tile, count * count),
                                          und_scratch(tile, 1)};
    compute_jacobian(&self, linear, step, at);
    for (size_t j = 0; j < count; j++)
        und_scale(count * width, at->sigma * at->sigma / at->alpha,
                  und_linear_project(linear, tile, self.jacobian + j * size),
                  get_entry(&self, j, 0));
    for (size_t j = 0; j < count; j++) {
        const double added_variance =
            linear->noise_variances[j] +
            variance_floor_fraction * und_variance_left(linear->variances[j], und_noise_level(at));
        for (size_t k = 0; k <= j; k++) {
            double *entry = get_entry(&self, j, k);
            const double *transposed = get_entry(&self, k, j);
            for (size_t lane = 0; lane < width; lane++) {
                const bool is_missing = observed && (isnan(observed[j * width + lane]) ||
                                                     isnan(observed[k * width + lane]));
                entry[lane] = is_missing ? j == k
                                         : (entry[lane] + transposed[lane]) / 2 +
                                               (j == k ? added_variance : 0);
            }
        }
    }
    factor_covariance(&self);
    for (size_t lane = 0; lane < width; lane++)
        if (!isfinite(self.log_normalizer[lane]))
            use_diagonal_covariance(&self, linear, at, lane);
    return self;
}

/* Multiplies values[count][width] by the inverse of the factor, or of its transpose. */
UND_VECTORISED static void solve_triangular(const predictive_distribution *self, bool is_transposed,
                                            double *values)
{
    const size_t count = self->count, width = self->tile->width;
    for (size_t position = 0; position < count; position++) {
        const size_t j = is_transposed ? count - 1 - position : position;
        double *row = values + j * width;
        for (size_t k = is_transposed ? j + 1 : 0; k < (is_transposed ? count : j); k++) {
            const double *entry = is_transposed ? get_entry(self, k, j) : get_entry(self, j, k);
#pragma omp simd
            for (size_t lane = 0; lane < width; lane++)
                row[lane] -= entry[lane] * values[k * width + lane];
        }
        const double *pivot = get_entry(self, j, j);
#pragma omp simd
        for (size_t lane = 0; lane < width; lane++)
            row[lane] /= pivot[lane];
    }
}

/* Sets the twist's gradient and curvature from the whitened residuals, which it overwrites. */
UND_VECTORISED static void pull_back_residuals(const predictive_distribution *self,
                                               double *residuals, und_twist *twist)
{
    const size_t dim = self->tile->dim, width = self->tile->width;
    double *squared_distance = und_scratch(self->tile, 1);
    und_sum_row_products(self->count, width, residuals, residuals, squared_distance);
    solve_triangular(self, true, residuals);
    und_fill(dim * width, 0, twist->gradient);
    for (size_t j = 0; j < self->count; j++)
        for (size_t i = 0; i < dim; i++) {
            const double *jacobian = self->jacobian + (j * dim + i) * width;
#pragma omp simd
            for (size_t lane = 0; lane < width; lane++)
                twist->gradient[i * width + lane] += residuals[j * width + lane] * jacobian[lane];
        }
    und_sum_row_products(dim, width, twist->gradient, twist->gradient, twist->curvature);
    for (size_t lane = 0; lane < width; lane++)
        twist->curvature[lane] /= squared_distance[lane] + DBL_MIN;
}

void und_compute_linear_twist(const und_guidance_context *self, und_step *step, und_twist *twist)
{
    const und_linear_measurement *linear = self->evidence.linear;
    const size_t width = step->tile->width;
    const predictive_distribution predictive =
        predict_measurement(linear, step, &twist->at, twist->observed);
    double *residuals =
        und_linear_compute_residuals(linear, step->tile, twist->observed, predictive.clean);
    solve_triangular(&predictive, false, residuals);
    und_sum_row_products(linear->count, width, residuals, residuals, twist->log_value);
    und_combine2(width, -0.5, twist->log_value, 1, predictive.log_normalizer, twist->log_value);
    pull_back_residuals(&predictive, residuals, twist);
}

/* Fills log_value[width] with the log of the surrogate's convolution at means[count][width], and
 * returns the whitened residuals averaged over its Gaussians. */
UND_VECTORISED static double *convolve_surrogate(const und_surrogate *surrogate,
                                                 const predictive_distribution *predictive,
                                                 const double *means, double *log_value)
{
    const und_tile *tile = predictive->tile;
    const size_t count = predictive->count, width = tile->width;
    double *residuals = und_scratch(tile, surrogate->count * count);
    double *terms = und_scratch(tile, surrogate->count);
    double *average = und_scratch(tile, count), *total = und_scratch(tile, 1);
    und_fill(width, -DBL_MAX, log_value);
    for (size_t k = 0; k < surrogate->count; k++) {
        double *residual = residuals + k * count * width, *term = terms + k * width;
        for (size_t j = 0; j < count; j++)
#pragma omp simd
            for (size_t i = j * width; i < (j + 1) * width; i++)
                residual[i] = surrogate->centers[k * count + j] - means[i];
        solve_triangular(predictive, false, residual);
        und_sum_row_products(count, width, residual, residual, term);
#pragma omp simd
        for (size_t lane = 0; lane < width; lane++) {
            term[lane] = surrogate->log_weights[k] - term[lane] / 2;
            log_value[lane] = term[lane] > log_value[lane] ? term[lane] : log_value[lane];
        }
    }
    und_fill(width, 0, total);
    und_fill(count * width, 0, average);
    for (size_t k = 0; k < surrogate->count; k++) {
        double *term = terms + k * width;
#pragma omp simd
        for (size_t lane = 0; lane < width; lane++)
            total[lane] += term[lane] = und_exp(term[lane] - log_value[lane]);
        for (size_t j = 0; j < count; j++)
#pragma omp simd
            for (size_t lane = 0; lane < width; lane++)
                average[j * width + lane] += term[lane] * residuals[(k * count + j) * width + lane];
    }
    for (size_t j = 0; j < count; j++) {
#pragma omp simd
        for (size_t lane = 0; lane < width; lane++)
            average[j * width + lane] /= total[lane];
    }
#pragma omp simd
    for (size_t lane = 0; lane < width; lane++)
        log_value[lane] += und_log(total[lane]) + predictive->log_normalizer[lane];
    return average;
}

/* The surrogate is fitted where Gaussian data would have posterior mass. Elsewhere r may greatly
 * exceed it, and that excess at D is added to the twist. */
void und_compute_surrogate_twist(const und_guidance_context *self, und_step *step, und_twist *twist)
{
    const und_surrogate *surrogate = self->surrogate;
    const und_linear_measurement *linear = &surrogate->linear;
    const und_tile *tile = step->tile;
    const size_t width = tile->width;
    const predictive_distribution predictive =
        predict_measurement(linear, step, &twist->at, nullptr);
    const double *means = und_linear_project(linear, tile, predictive.clean);
    double *residuals = convolve_surrogate(surrogate, &predictive, means, twist->log_value);

    predictive_distribution unsmoothed = predictive;
    unsmoothed.factor = und_scratch(tile, linear->count * linear->count);
    unsmoothed.log_normalizer = und_scratch(tile, 1);
    und_fill(linear->count * linear->count * width, 0, unsmoothed.factor);
    for (size_t j = 0; j < linear->count; j++)
        und_fill(width, linear->noise_variances[j], get_entry(&unsmoothed, j, j));
    factor_covariance(&unsmoothed);
    double *log_surrogate = und_scratch(tile, 1), *log_r = und_scratch(tile, 1);
    convolve_surrogate(surrogate, &unsmoothed, means, log_surrogate);
    self->evidence.weigh(self->evidence.self, tile, twist->observed, 0, predictive.clean, log_r,
                         und_scratch(tile, tile->dim));
    const double log_max_ratio = log(max_surrogate_ratio);
    for (size_t lane = 0; lane < width; lane++) {
        const double log_fraction = log_surrogate[lane] + log_max_ratio - log_r[lane];
        if (!(log_fraction < 0))
            continue;
        double terms[2] = {twist->log_value[lane], log_r[lane] + log(-expm1(log_fraction))};
        twist->log_value[lane] = und_normalize_log_weights(2, terms);
        for (size_t j = 0; j < linear->count; j++)
            residuals[j * width + lane] *= terms[0];
    }
    pull_back_residuals(&predictive, residuals, twist);
}
