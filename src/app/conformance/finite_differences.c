#include "app/conformance/finite_differences.h"

#include <gsl/gsl_statistics_double.h>
#include <math.h>

/* The step relative to the function's scale. The truncation error is then 1e-5, and the rounding
 * error of a single-precision network about 1e-4. The tolerance is ten times that. */
static constexpr double relative_step = 3e-3;
static constexpr double tolerance = 1e-3;
static constexpr double error_quantile = 0.9;

double *und_compute_directional_derivative(const und_vector_function *function, und_tile *tile,
                                           const double *x, const double *direction)
{
    double *forward = und_scratch(tile, function->row_count);
    und_mark mark = und_arena_mark(tile->scratch);
    double *backward = und_scratch(tile, function->row_count),
           *perturbed = und_scratch(tile, tile->dim);
    double h = relative_step * function->scale;
    und_combine2(tile->dim * tile->width, 1, x, h, direction, perturbed);
    function->evaluate(function->self, tile, perturbed, forward);
    und_combine2(tile->dim * tile->width, 1, x, -h, direction, perturbed);
    function->evaluate(function->self, tile, perturbed, backward);
    for (size_t i = 0; i < function->row_count * tile->width; i++)
        forward[i] = (forward[i] - backward[i]) / (2 * h);
    und_arena_rewind(tile->scratch, mark);
    return forward;
}

double *und_compute_numerical_divergence(const und_vector_function *function, und_tile *tile,
                                         const double *x)
{
    size_t width = tile->width;
    double *divergence = und_alloc(tile->scratch, width, sizeof *divergence);
    for (size_t i = 0; i < tile->dim; i++) {
        und_mark mark = und_arena_mark(tile->scratch);
        double *axis = und_alloc(tile->scratch, tile->dim * width, sizeof *axis);
        und_fill(width, 1, axis + i * width);
        const double *column = und_compute_directional_derivative(function, tile, x, axis);
        und_combine2(width, 1, divergence, 1, column + i * width, divergence);
        und_arena_rewind(tile->scratch, mark);
    }
    return divergence;
}

double *und_compute_lane_dot_products(const und_tile *tile, const double *a, const double *b)
{
    double *products = und_alloc(tile->scratch, tile->width, sizeof *products);
    for (size_t i = 0; i < tile->dim * tile->width; i++)
        products[i % tile->width] += a[i] * b[i];
    return products;
}

double und_compute_relative_error(size_t count, const double *actual, const double *expected,
                                  und_arena *scratch)
{
    double *errors = und_take(scratch, count, sizeof *errors);
    double mean_magnitude = 0;
    for (size_t i = 0; i < count; i++) {
        errors[i] = fabs(actual[i] - expected[i]);
        if (!isfinite(errors[i]))
            return INFINITY;
        mean_magnitude += fmax(fabs(actual[i]), fabs(expected[i])) / (double)count;
    }
    size_t rank = (size_t)(error_quantile * (double)count);
    return mean_magnitude > 0 ? gsl_stats_select(errors, 1, count, rank) / mean_magnitude : 0;
}

void und_check_record_relative_error(und_check_context *context, const char *description,
                                     double relative_error)
{
    und_check_record_result(context, relative_error <= tolerance, "%s (relative error %.1e)",
                            description, relative_error);
}
