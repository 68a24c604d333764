/* Measures an integrator's error on a test problem, with estimators that resolve the order from few
 * particles. */
#include "app/conformance/integrator_problem.h"

#include <gsl/gsl_integration.h>
#include <gsl/gsl_linalg.h>
#include <math.h>
#include <undiffuse/mixture.h>

enum { ODE_PARTICLE_COUNT = 32, PATH_COUNT = 512, EXTRA_PATH_COUNT = 64 };

static double compute_marginal_cdf(const und_test_problem *problem, const und_instant *at, double x)
{
    const und_mixture *mixture = problem->setup.data->mixture;
    double cumulative = 0;
    for (size_t i = 0; i < mixture->count; i++)
        cumulative += mixture->weights[i] / 2 *
                      erfc((und_test_problem_get_mean(problem, i, at) - x) /
                           sqrt(2 * und_test_problem_get_variance(problem, i, at)));
    return cumulative;
}

bool und_compute_ode_error(const und_test_problem *problem, size_t step_count, double *error)
{
    und_sampler sampler;
    if (!und_test_problem_plan(problem, step_count, &sampler))
        return false;
    und_tile_stepper stepper = und_tile_stepper_new(problem, &sampler, ODE_PARTICLE_COUNT);
    if (!und_tile_stepper_advance(&stepper, step_count / 4))
        return false;
    double initial_cdf[ODE_PARTICLE_COUNT];
    for (size_t lane = 0; lane < ODE_PARTICLE_COUNT; lane++)
        initial_cdf[lane] = compute_marginal_cdf(problem, &sampler.grid.instants[stepper.index],
                                                 stepper.state[lane]);
    if (!und_tile_stepper_advance(&stepper, step_count))
        return false;

    *error = 0;
    for (size_t lane = 0; lane < ODE_PARTICLE_COUNT; lane++) {
        double final_cdf =
            compute_marginal_cdf(problem, &sampler.grid.instants[step_count], stepper.state[lane]);
        *error += fabs(final_cdf - initial_cdf[lane]) / ODE_PARTICLE_COUNT;
    }
    return true;
}

bool und_compute_strong_error(const und_test_problem *problem, size_t step_count, double *error)
{
    und_sampler fine;
    if (!und_test_problem_plan(problem, 2 * step_count, &fine))
        return false;
    und_sampler coarse = und_sampler_coarsen(&fine, 2, problem->setup.arena);
    und_tile_stepper fine_stepper = und_tile_stepper_new(problem, &fine, PATH_COUNT);
    und_tile_stepper coarse_stepper = und_tile_stepper_new(problem, &coarse, PATH_COUNT);
    if (!und_tile_stepper_advance(&fine_stepper, 2 * step_count) ||
        !und_tile_stepper_advance(&coarse_stepper, step_count))
        return false;

    *error = 0;
    for (size_t lane = 0; lane < PATH_COUNT; lane++)
        *error += fabs(fine_stepper.state[lane] - coarse_stepper.state[lane]) / PATH_COUNT;
    return true;
}

/* A Gaussian transition distribution with mean offset + slope * x. */
typedef struct transition {
    double offset, slope, variance;
} transition;

static transition compute_exact_transition(const und_test_problem *problem,
                                           const und_sampler *sampler)
{
    const und_instant *from = sampler->grid.instants;
    const und_instant *to = from + sampler->grid.step_count;
    double start_variance = und_test_problem_get_variance(problem, 0, from);
    double end_variance = und_test_problem_get_variance(problem, 0, to);
    double integrated_rate =
        fabs(log(end_variance / start_variance) - 2 * log(to->alpha / from->alpha));
    double correlation = exp(-pow(sampler->dynamics.stochasticity, 2) * integrated_rate / 2);
    double slope = correlation * sqrt(end_variance / start_variance);
    return (transition){
        .offset = und_test_problem_get_mean(problem, 0, to) -
                  slope * und_test_problem_get_mean(problem, 0, from),
        .slope = slope,
        .variance = end_variance * (1 - correlation * correlation),
    };
}

enum { CONSTANT_REGRESSOR, INITIAL_STATE_REGRESSOR, FIRST_NOISE_REGRESSOR };

/* Returns the regressors [regressor_count][width]: 1, the initial state, and the two normal
 * variates of each step. */
static double *build_regressors(const und_tile_stepper *stepper, size_t regressor_count)
{
    und_tile tile = stepper->tile;
    double *regressors = und_scratch(&tile, regressor_count);
    und_fill(tile.width, 1, regressors + CONSTANT_REGRESSOR * tile.width);
    und_scale(tile.width, 1, stepper->state, regressors + INITIAL_STATE_REGRESSOR * tile.width);
    und_step step = {.dynamics = &stepper->sampler->dynamics, .tile = &tile};
    for (; step.index < stepper->sampler->grid.step_count; step.index++) {
        double *z = regressors + (FIRST_NOISE_REGRESSOR + 2 * step.index) * tile.width;
        und_increment_with_area(&step, z, z + tile.width);
    }
    return regressors;
}

/* For Gaussian data the final state is linear in the regressors, so a least-squares fit recovers
 * the scheme's transition distribution exactly. Only the residual has sampling error. */
static transition fit_transition(const und_tile_stepper *stepper, double *regressors,
                                 size_t regressor_count)
{
    const und_tile *tile = &stepper->tile;
    gsl_matrix_view design_transpose =
        gsl_matrix_view_array(regressors, regressor_count, tile->width);
    gsl_matrix_view design =
        gsl_matrix_view_array(und_scratch(tile, regressor_count), tile->width, regressor_count);
    gsl_vector_view final_states = gsl_vector_view_array(stepper->state, tile->width);
    gsl_vector_view householder_tau = gsl_vector_view_array(und_scratch(tile, 1), regressor_count);
    gsl_vector_view solution = gsl_vector_view_array(und_scratch(tile, 1), regressor_count);
    gsl_vector_view residuals = gsl_vector_view_array(und_scratch(tile, 1), tile->width);
    gsl_matrix_transpose_memcpy(&design.matrix, &design_transpose.matrix);
    gsl_linalg_QR_decomp(&design.matrix, &householder_tau.vector);
    gsl_linalg_QR_lssolve(&design.matrix, &householder_tau.vector, &final_states.vector,
                          &solution.vector, &residuals.vector);

    const double *coefficients = solution.vector.data;
    transition fitted = {.offset = coefficients[CONSTANT_REGRESSOR],
                         .slope = coefficients[INITIAL_STATE_REGRESSOR]};
    for (size_t regressor = FIRST_NOISE_REGRESSOR; regressor < regressor_count; regressor++)
        fitted.variance += coefficients[regressor] * coefficients[regressor];
    for (size_t lane = 0; lane < tile->width; lane++)
        fitted.variance += pow(residuals.vector.data[lane], 2) / (tile->width - regressor_count);
    return fitted;
}

bool und_compute_weak_error(const und_test_problem *problem, size_t step_count, double *error)
{
    und_sampler sampler;
    if (!und_test_problem_plan(problem, step_count, &sampler))
        return false;
    size_t regressor_count = FIRST_NOISE_REGRESSOR + 2 * step_count;
    und_tile_stepper stepper = und_tile_stepper_new(
        problem, &sampler, (regressor_count + EXTRA_PATH_COUNT) / UND_LANES * UND_LANES);
    double *regressors = build_regressors(&stepper, regressor_count);
    if (!und_tile_stepper_advance(&stepper, step_count))
        return false;

    transition fitted = fit_transition(&stepper, regressors, regressor_count);
    transition exact = compute_exact_transition(problem, &sampler);
    *error = fabs(fitted.offset - exact.offset) + fabs(fitted.slope - exact.slope) +
             fabs(fitted.variance - exact.variance);
    return true;
}

const char *const und_geometric_processes[2] = {
    "{type: formula, drift: [0.5*x1, -x2], diffusion: [0.8*x1, 0.5*x2]}",
    "{type: formula, drift: [0.5*x1, -x2], diffusion: [[0.8*x1, 0.3*x1], [0.2*x2, -0.4*x2]]}"};

enum { HERMITE_NODE_COUNT = 8, QUADRATURE_WIDTH = HERMITE_NODE_COUNT * HERMITE_NODE_COUNT };

/* Fills z[2][QUADRATURE_WIDTH] and weights with the Gauss-Hermite rule for two standard normals. */
static void fill_hermite_rule(double *z, double *weights)
{
    gsl_integration_fixed_workspace *rule = gsl_integration_fixed_alloc(
        gsl_integration_fixed_hermite, HERMITE_NODE_COUNT, 0, 0.5, 0, 0);
    for (size_t lane = 0; lane < QUADRATURE_WIDTH; lane++) {
        const size_t i = lane / HERMITE_NODE_COUNT;
        const size_t j = lane % HERMITE_NODE_COUNT;
        z[lane] = rule->x[i];
        z[QUADRATURE_WIDTH + lane] = rule->x[j];
        weights[lane] = rule->weights[i] * rule->weights[j] / (2 * M_PI);
    }
    gsl_integration_fixed_free(rule);
}

/* The step starts from x = (1, 1), where f is the growth rate of the means, and f_i + f_j + a_ij
 * that of the second moments. */
bool und_compute_local_weak_error(const und_test_problem *problem, size_t step_count, double *error)
{
    enum { DIM = 2, WIDTH = QUADRATURE_WIDTH, SIZE = DIM * WIDTH };
    und_sampler sampler;
    if (!und_test_problem_plan(problem, step_count, &sampler))
        return false;
    und_arena *arena = problem->setup.arena;
    const und_process *process = problem->setup.process;
    und_tile tile = und_tile_new(arena, DIM, WIDTH, und_noise_key_for(1, "conformance"));
    double *x = und_scratch(&tile, DIM);
    double *z = und_scratch(&tile, DIM);
    double *f = und_scratch(&tile, DIM);
    double weights[WIDTH];
    fill_hermite_rule(z, weights);
    und_fill(SIZE, 1, x);
    und_tile_set_time(&tile, sampler.grid.instants);
    process->drift(process->self, &tile, x, f, nullptr);
    const double *g = und_process_evaluate_diffusion(process, &tile, x);
    const size_t history_rows =
        sampler.integrator.history_states * DIM + sampler.integrator.history_rows;
    und_step step = {.dynamics = &sampler.dynamics,
                     .tile = &tile,
                     .from = sampler.grid.instants,
                     .to = sampler.grid.instants + 1,
                     .h = sampler.grid.instants[1].t,
                     .count = step_count,
                     .rows = DIM,
                     .size = SIZE,
                     .x = x,
                     .history = und_alloc(arena, history_rows * WIDTH, sizeof(double)),
                     .evaluations = und_alloc(arena, WIDTH, sizeof(double)),
                     .error = problem->setup.error,
                     .increment = z};
    if (!sampler.integrator.step(sampler.integrator.self, &step))
        return false;

    *error = 0;
    for (size_t i = 0; i < DIM; i++) {
        double *unit_vector = und_alloc(arena, SIZE, sizeof *unit_vector);
        double *covariance = und_alloc(arena, SIZE, sizeof *covariance);
        unit_vector[i * WIDTH] = 1;
        und_add_covariance_product(process, &tile, g, 1, unit_vector, covariance);
        for (size_t j = 0; j <= DIM; j++) { /* j = DIM selects the mean */
            const double rate = f[i * WIDTH] + (j < DIM ? f[j * WIDTH] + covariance[j * WIDTH] : 0);
            double moment = 0;
            for (size_t lane = 0; lane < WIDTH; lane++)
                moment += weights[lane] * x[i * WIDTH + lane] * (j < DIM ? x[j * WIDTH + lane] : 1);
            *error += fabs(moment - exp(rate * step.h)) * step_count;
        }
    }
    return true;
}
