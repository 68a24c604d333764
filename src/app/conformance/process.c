/* Checks that a process's coefficients are consistent with its declared marginals. */
#include "app/conformance/determinism.h"
#include "app/conformance/finite_differences.h"
#include "app/conformance/fixture.h"

#include <math.h>

enum { TIME_COUNT = 200, INSTANT_ROW_COUNT = 5 };

/* The finite-difference step as a fraction of the time to the nearer endpoint; accurate to about
 * 1e-8. */
static constexpr double relative_step = 1e-4;
static constexpr double rate_tolerance = 1e-5;
/* Allows for rounding error accumulated over thousands of steps. */
static constexpr double product_tolerance = 1e-9;

/* Like fmax, but propagates NAN. */
static double get_max_or_nan(double a, double b)
{
    return isnan(a) || a > b ? a : b;
}

static double get_interior_time(const und_process *process, size_t index)
{
    return process->t_max * ((double)index + 0.5) / TIME_COUNT;
}

static double compute_rate_error(double declared, double before, double after, double h,
                                 double typical_rate)
{
    double numerical = (after - before) / (2 * h);
    return declared == numerical ? 0
                                 : fabs(declared - numerical) / (fabs(numerical) + typical_rate);
}

/* The drift and the diffusion are built from the two rates. If those are the derivatives of alpha
 * and sigma^2, then the SDE has exactly the stated marginals. */
static void check_rates(und_check_context *context, const und_process *process)
{
    double alpha_error = 0, variance_error = 0;
    for (size_t i = 0; i < TIME_COUNT; i++) {
        double t = get_interior_time(process, i), h = relative_step * fmin(t, process->t_max - t);
        und_instant at = und_process_at(process, t);
        und_instant before = und_process_at(process, t - h), after = und_process_at(process, t + h);
        alpha_error =
            get_max_or_nan(alpha_error, compute_rate_error(at.alpha_rate, before.alpha, after.alpha,
                                                           h, at.alpha / process->t_max));
        variance_error = get_max_or_nan(
            variance_error,
            compute_rate_error(at.variance_rate, before.sigma * before.sigma,
                               after.sigma * after.sigma, h, at.sigma * at.sigma / process->t_max));
    }
    und_check_record_result(context, alpha_error <= rate_tolerance,
                            "alpha_rate is the derivative of alpha (relative error %.1e)",
                            alpha_error);
    und_check_record_result(context, variance_error <= rate_tolerance,
                            "variance_rate is the derivative of sigma^2 (relative error %.1e)",
                            variance_error);
}

static void check_diffusion(und_check_context *context, const und_process *process)
{
    bool is_valid = true;
    for (size_t i = 0; i < TIME_COUNT; i++) {
        und_instant at = und_process_at(process, get_interior_time(process, i));
        is_valid = is_valid && at.alpha > 0 && at.sigma >= 0 && at.g_squared >= 0 &&
                   isfinite(at.g_squared);
    }
    und_check_record_result(context, is_valid,
                            "the squared diffusion is finite and never negative");
}

static void check_endpoints(und_check_context *context, const und_process *process)
{
    und_instant first = und_process_at(process, 0), last = und_process_at(process, process->t_max);
    und_check_record_result(context, fabs(first.alpha - 1) <= product_tolerance && first.sigma == 0,
                            "it starts from the data (alpha %g, sigma %g at t = 0)", first.alpha,
                            first.sigma);
    und_check_record_result(context,
                            last.alpha >= 0 && last.sigma >= 0 && isfinite(last.alpha + last.sigma),
                            "it is finite at t_max (alpha %g, sigma %g)", last.alpha, last.sigma);
    if (und_is_linear_sde(process))
        und_check_record_result(
            context,
            process->t_small > 0 && process->t_small < process->t_max &&
                process->standard_sigma > 0,
            "t_small (%g) is in (0, t_max), and standard_sigma (%g) is positive", process->t_small,
            process->standard_sigma);
}

static void check_chain(und_check_context *context, const und_process *process)
{
    bool in_range = process->beta[0] == 0 && process->t_max == (double)process->steps;
    double retention = 1, error = 0;
    for (size_t t = 1; t <= process->steps; t++) {
        in_range = in_range && process->beta[t] >= 0 && process->beta[t] <= 1;
        retention *= 1 - process->beta[t];
        und_instant at = und_process_at(process, (double)t);
        if (und_is_categorical(process))
            error = get_max_or_nan(error, fabs(at.alpha - retention));
        else
            error = get_max_or_nan(error, fabs(at.alpha * at.alpha - retention) +
                                              fabs(at.sigma * at.sigma - (1 - retention)));
    }
    und_check_record_result(context, in_range,
                            "t_max is the step count, and each beta lies in [0, 1]");
    und_check_record_result(context, error <= product_tolerance,
                            "the product of the steps matches the declared marginals (error %.1e)",
                            error);
}

static void evaluate_drift(const void *self, und_tile *tile, const double *x, double *out)
{
    const und_process *process = self;
    process->drift(process->self, tile, x, out, nullptr);
}

static void check_lanes(und_check_context *context, const und_fixture *fixture)
{
    const double tolerance = 1e-12;
    und_tile tile = und_fixture_create_tile(fixture, context->setup.arena);
    const und_instant *at = und_fixture_randomize_times(fixture, &tile);
    und_instants instants = {tile.t,
                             tile.alpha,
                             tile.sigma,
                             und_scratch(&tile, 1),
                             und_scratch(&tile, 1),
                             und_scratch(&tile, 1)};
    und_process_at_lanes(&fixture->process, tile.width, instants);
    double error = 0;
    for (size_t lane = 0; lane < tile.width; lane++) {
        und_instant actual = und_get_instant(instants, lane);
        error = get_max_or_nan(error, fabs(actual.alpha / at[lane].alpha - 1) +
                                          fabs(actual.sigma / at[lane].sigma - 1) +
                                          fabs(actual.alpha_rate - at[lane].alpha_rate) *
                                              fixture->process.t_max +
                                          fabs(actual.g_squared / at[lane].g_squared - 1));
    }
    und_check_record_result(context, error <= tolerance,
                            "at_lanes agrees with at (relative error %.1e)", error);
}

static void check_drift(und_check_context *context, const und_fixture *fixture)
{
    const und_process *process = &fixture->process;
    und_tile tile = und_fixture_create_tile(fixture, context->setup.arena);
    double *x = und_scratch(&tile, tile.dim), *drift = und_scratch(&tile, tile.dim);
    double *divergence = und_scratch(&tile, 1);
    und_fixture_randomize_times(fixture, &tile);
    und_data_draw(&fixture->data, &tile, x);
    process->drift(process->self, &tile, x, drift, divergence);
    und_vector_function function = {.evaluate = evaluate_drift,
                                    .self = process,
                                    .row_count = tile.dim,
                                    .scale = fixture->data.largest_scale};
    und_check_record_relative_error(
        context, "the divergence matches finite differences of the drift",
        und_compute_relative_error(tile.width, divergence,
                                   und_compute_numerical_divergence(&function, &tile, x),
                                   tile.scratch));
}

typedef struct covariance_row {
    const und_process *process;
    size_t axis;
} covariance_row;

static void evaluate_covariance_row(const void *self, und_tile *tile, const double *x, double *out)
{
    const covariance_row *row = self;
    double *unit_vector = und_alloc(tile->scratch, tile->dim * tile->width, sizeof *unit_vector);
    und_fill(tile->width, 1, unit_vector + row->axis * tile->width);
    und_fill(tile->dim * tile->width, 0, out);
    und_add_covariance_product(row->process, tile,
                               und_process_evaluate_diffusion(row->process, tile, x), 1,
                               unit_vector, out);
}

static void evaluate_diffusion_divergence(const void *self, und_tile *tile, const double *x,
                                          double *out)
{
    const und_process *process = self;
    process->diffusion(process->self, tile, x, (und_diffusion_terms){.divergence = out});
}

static void check_diffusion_matrix(und_check_context *context, const und_fixture *fixture)
{
    const und_process *process = &fixture->process;
    und_tile tile = und_fixture_create_tile(fixture, context->setup.arena);
    double *x = und_scratch(&tile, tile.dim);
    /* The first divergences, then the second one. */
    double *declared = und_scratch(&tile, tile.dim + 1);
    double *numerical = und_scratch(&tile, tile.dim + 1);
    und_fixture_randomize_times(fixture, &tile);
    und_data_draw(&fixture->data, &tile, x);
    process->diffusion(
        process->self, &tile, x,
        (und_diffusion_terms){.divergence = declared,
                              .second_divergence = declared + tile.dim * tile.width});
    for (size_t axis = 0; axis <= tile.dim; axis++) {
        const covariance_row row = {process, axis};
        const und_vector_function function = {
            .evaluate = axis < tile.dim ? evaluate_covariance_row : evaluate_diffusion_divergence,
            .self = axis < tile.dim ? (const void *)&row : process,
            .row_count = tile.dim,
            .scale = fixture->data.largest_scale};
        und_scale(tile.width, 1, und_compute_numerical_divergence(&function, &tile, x),
                  numerical + axis * tile.width);
    }
    und_check_record_relative_error(
        context, "the divergences of G G^T match finite differences",
        und_compute_relative_error((tile.dim + 1) * tile.width, declared, numerical, tile.scratch));
}

static void compute_process_outputs(const void *self, und_tile *tile, double *out)
{
    const und_fixture *fixture = self;
    double *x = und_scratch(tile, tile->dim);
    const und_instant *at = und_fixture_randomize_times(fixture, tile);
    und_data_draw(&fixture->data, tile, x);
    for (size_t lane = 0; lane < tile->width; lane++) {
        const double values[INSTANT_ROW_COUNT] = {at[lane].alpha, at[lane].sigma,
                                                  at[lane].alpha_rate, at[lane].variance_rate,
                                                  at[lane].g_squared};
        for (size_t row = 0; row < INSTANT_ROW_COUNT; row++)
            out[row * tile->width + lane] = values[row];
    }
    if (und_is_nonlinear_sde(&fixture->process))
        evaluate_drift(&fixture->process, tile, x, out + INSTANT_ROW_COUNT * tile->width);
}

static void check_process(und_check_context *context, und_fixture *fixture,
                          und_fixture *threaded_fixture)
{
    const und_process *process = &fixture->process;
    check_endpoints(context, process);
    if (und_is_chain(process))
        check_chain(context, process);
    else
        check_diffusion(context, process);
    if (und_is_linear_sde(process))
        check_rates(context, process);
    if (process->at_lanes)
        check_lanes(context, fixture);
    if (und_is_nonlinear_sde(process))
        check_drift(context, fixture);
    if (und_has_diffusion_matrix(process))
        check_diffusion_matrix(context, fixture);
    und_check_determinism(
        context, &(und_determinism_case){.compute_outputs = compute_process_outputs,
                                         .self = fixture,
                                         .threaded_self = threaded_fixture,
                                         .dim = fixture->data.dim,
                                         .row_count = INSTANT_ROW_COUNT + fixture->data.dim});
}

bool und_check_process(und_check_context *context)
{
    return und_check_fixtures(context, UND_PROCESS, check_process);
}
