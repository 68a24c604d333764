/* The denoiser for twists, and the twists that need only its value and one pullback. */
#include "lib/guidance/twist.h"
#include "lib/guidance/linear.h"

#include <float.h>
#include <math.h>

enum { LINE_SEARCH_STEP_COUNT = 3 };

UND_VECTORISED void und_sum_row_products(size_t row_count, size_t width, const double *a,
                                         const double *b, double *out)
{
    und_fill(width, 0, out);
    for (size_t row = 0; row < row_count * width; row += width)
#pragma omp simd
        for (size_t lane = 0; lane < width; lane++)
            out[lane] += a[row + lane] * b[row + lane];
}

/* The derivative of the optimal linear denoiser of coordinate i. */
static double compute_linear_gain(const und_data *data, size_t i, const und_instant *instant)
{
    double covariance = instant->alpha * data->variance[i];
    return covariance / (instant->alpha * covariance + instant->sigma * instant->sigma);
}

/* The linear denoiser replaces a model's denoiser or pullback if it lacks them. */
void und_twist_denoise(und_step *step, const und_instant *at, size_t probe_count,
                       const double *cotangents, double *clean, double *pullbacks)
{
    const und_model *model = step->dynamics->model;
    const und_data *data = step->dynamics->data;
    const size_t width = step->tile->width;
    const bool has_denoiser = model->evaluate && und_has_gaussian_marginals(model->process);
    const bool has_pullback = has_denoiser && model->has_pullback && probe_count;
    und_query query = {.x = step->x, .out = clean};
    if (has_pullback)
        query = (und_query){.x = step->x,
                            .out = clean,
                            .probes = probe_count,
                            .cotangent = cotangents,
                            .pullback = pullbacks};
    if (has_denoiser) {
        und_model_blend(model, step->tile, at, und_blend_of(UND_CLEAN, at), query);
        step->shared_evaluations += 1 + query.probes;
    }
    for (size_t i = 0; !has_pullback && i < data->dim; i++) {
        const double gain = compute_linear_gain(data, i, at);
        for (size_t k = i * width; !has_denoiser && k < (i + 1) * width; k++)
            clean[k] = data->mean[i] + gain * (step->x[k] - at->alpha * data->mean[i]);
        for (size_t row = i; row < probe_count * data->dim; row += data->dim)
            und_scale(width, gain, cotangents + row * width, pullbacks + row * width);
    }
}

/* Fills clean and its gradient from `weigh` at `level`, and pulls that back to twist->gradient. */
static void weigh_estimate(const und_guidance_context *self, und_step *step, und_twist *twist,
                           double level, double *clean, double *log_r, double *clean_gradient)
{
    und_twist_denoise(step, &twist->at, 0, nullptr, clean, nullptr);
    self->evidence.weigh(self->evidence.self, step->tile, twist->observed, level, clean, log_r,
                         clean_gradient);
    und_twist_denoise(step, &twist->at, 1, clean_gradient, clean, twist->gradient);
}

/* In directions observed without noise, the exact gradient is (observed - clean) alpha / sigma^2.
 * Multiplying by r replaces only those directions. */
static void correct_observed_gradient(const und_evidence *evidence, const und_tile *tile,
                                      const und_twist *twist, const double *clean)
{
    const size_t size = tile->dim * tile->width;
    const double gain = twist->at.alpha / (twist->at.sigma * twist->at.sigma);
    double *ones = und_scratch(tile, tile->dim);
    und_fill(size, 1, ones);
    und_combine2(size, 1, clean, 1 / gain, twist->gradient, twist->gradient);
    evidence->multiply(evidence->self, tile, twist->observed, 1, ones, twist->gradient);
    und_combine2(size, gain, twist->gradient, -gain, clean, twist->gradient);
}

void und_compute_smoothed_twist(const und_guidance_context *self, und_step *step, und_twist *twist)
{
    const und_evidence *evidence = &self->evidence;
    const und_tile *tile = step->tile;
    const double level = und_noise_level(&twist->at);
    double *clean = und_scratch(tile, tile->dim);
    weigh_estimate(self, step, twist, level, clean, twist->log_value, und_scratch(tile, tile->dim));
    if (evidence->multiply && evidence->least_variance == 0 && twist->at.alpha > 0 &&
        step->dynamics->model->has_pullback && und_has_gaussian_marginals(step->dynamics->process))
        correct_observed_gradient(evidence, tile, twist, clean);

    /* The curvature is that of a Gaussian with the same value and gradient, and the maximum 1. */
    const double log_normalizer =
        evidence->linear ? und_linear_compute_log_normalizer(evidence->linear, level) : 0;
    und_sum_row_products(tile->dim, tile->width, twist->gradient, twist->gradient,
                         twist->curvature);
    for (size_t lane = 0; lane < tile->width; lane++) {
        twist->curvature[lane] /= 2 * fabs(twist->log_value[lane]) + DBL_MIN;
        twist->log_value[lane] += log_normalizer;
    }
}

/* The maximization of log r(D + length C g) - length^2 g.C g / 2, where g = grad log r(D). Arrays
 * are [width], but for `direction`. */
typedef struct line_search {
    double *direction; /* C g, [dim][width] */
    double *slope;     /* g.C g: the derivative at length 0 */
    double *length, *best_length, *best_value;
} line_search;

/* Evaluates the current lengths, and moves them by the secant rule. */
UND_VECTORISED static void step_line_search(const und_evidence *evidence, const und_tile *tile,
                                            const double *observed, const double *clean,
                                            line_search search)
{
    const size_t width = tile->width;
    double *x = und_scratch(tile, tile->dim), *gradient = und_scratch(tile, tile->dim);
    double *log_r = und_scratch(tile, 1), *r_slope = und_scratch(tile, 1);
    for (size_t row = 0; row < tile->dim * width; row += width)
#pragma omp simd
        for (size_t lane = 0; lane < width; lane++)
            x[row + lane] = clean[row + lane] + search.length[lane] * search.direction[row + lane];
    evidence->weigh(evidence->self, tile, observed, 0, x, log_r, gradient);
    und_sum_row_products(tile->dim, width, gradient, search.direction, r_slope);
    for (size_t lane = 0; lane < width; lane++) {
        const double length = search.length[lane], slope = search.slope[lane];
        const double value = log_r[lane] - length * length * slope / 2;
        const bool is_better = slope > 0 && value > search.best_value[lane];
        search.best_value[lane] = is_better ? value : search.best_value[lane];
        search.best_length[lane] = is_better ? length : search.best_length[lane];
        const double next = length * slope / (slope - r_slope[lane] + length * slope);
        search.length[lane] = next > 0 && next <= 1 && isfinite(value) ? next : length / 4;
    }
}

void und_compute_laplace_twist(const und_guidance_context *self, und_step *step, und_twist *twist)
{
    const und_tile *tile = step->tile;
    const size_t dim = tile->dim, width = tile->width;
    double *clean = und_scratch(tile, dim), *clean_gradient = und_scratch(tile, dim);
    const line_search search = {und_scratch(tile, dim), und_scratch(tile, 1), und_scratch(tile, 1),
                                und_scratch(tile, 1), und_scratch(tile, 1)};
    weigh_estimate(self, step, twist, 0, clean, search.best_value, clean_gradient);
    for (size_t i = 0; i < dim; i++) {
        const size_t row = i * width;
        if (twist->at.alpha > 0)
            und_scale(width, twist->at.sigma * twist->at.sigma / twist->at.alpha,
                      twist->gradient + row, search.direction + row);
        else
            und_scale(width, step->dynamics->data->variance[i], clean_gradient + row,
                      search.direction + row);
    }
    und_sum_row_products(dim, width, clean_gradient, search.direction, search.slope);
    und_fill(width, 1, search.length);
    und_fill(width, 0, search.best_length);
    for (size_t i = 0; i < LINE_SEARCH_STEP_COUNT; i++)
        step_line_search(&self->evidence, tile, twist->observed, clean, search);

    /* For a quadratic log r, the length is 1 / (1 + its curvature times the variance). Where r is 0
     * the twist keeps its previous value, since the candidate may still reach r > 0. */
    und_sum_row_products(dim, width, twist->gradient, twist->gradient, twist->curvature);
    for (size_t lane = 0; lane < width; lane++) {
        const double length = search.best_length[lane];
        twist->curvature[lane] *= length > 0 ? (1 - length) / search.slope[lane] : 0;
        if (isfinite(search.best_value[lane]))
            twist->log_value[lane] = search.best_value[lane] + (length > 0 ? log(length) / 2 : 0);
        for (size_t i = lane; i < dim * width; i += width)
            twist->gradient[i] *= length;
    }
}
