/* A small test problem with a closed-form solution, on which an integrator is run one tile at a
 * time. */
#ifndef UND_CONFORMANCE_INTEGRATOR_PROBLEM_H
#define UND_CONFORMANCE_INTEGRATOR_PROBLEM_H

#include "app/conformance/conformance.h"
#include "app/sampler/sampler.h"

/* After und_test_problem_init, the data is one-dimensional, and the model is its exact score. */
typedef struct und_test_problem {
    und_setup setup;
    und_sampler_settings settings;
} und_test_problem;

typedef enum und_test_problem_kind {
    UND_ONE_GAUSSIAN,
    UND_TWO_GAUSSIANS,
    UND_GAUSSIAN_ON_CHAIN
} und_test_problem_kind;

/* Initializes a reverse-time problem with the integrator's default stochasticity. */
bool und_test_problem_init(und_test_problem *problem, const und_check_context *context,
                           und_test_problem_kind kind);
/* Initializes a reverse-time problem with the exact model, from the YAML of its data and process.
 */
bool und_test_problem_init_reverse(und_test_problem *problem, const und_check_context *context,
                                   const char *data, const char *process);
/* Initializes a forward SDE with no model, from the YAML of its data and process. */
bool und_test_problem_init_forward(und_test_problem *problem, const und_check_context *context,
                                   const char *data, const char *process);
/* Returns the same problem in the opposite direction. */
und_test_problem und_test_problem_reverse(und_test_problem problem);

/* Fails if the integrator rejects the problem. */
bool und_test_problem_plan(const und_test_problem *problem, size_t step_count,
                           und_sampler *sampler);

typedef struct und_tile_stepper {
    const und_sampler *sampler;
    und_tile tile;
    double *state;
    size_t index; /* of the next step */
    und_error *error;
} und_tile_stepper;

/* Creates a tile of `width` particles at the first grid time. */
und_tile_stepper und_tile_stepper_new(const und_test_problem *problem, const und_sampler *sampler,
                                      size_t width);
bool und_tile_stepper_advance(und_tile_stepper *stepper, size_t end_index);

/* The mean and variance of one mixture component of the problem's data, noised to `at`. */
double und_test_problem_get_mean(const und_test_problem *problem, size_t component,
                                 const und_instant *at);
double und_test_problem_get_variance(const und_test_problem *problem, size_t component,
                                     const und_instant *at);

/* Each computes the error of a run of step_count steps, which is free of sampling noise unless
 * stated otherwise. */

/* The ODE error in each particle's marginal CDF value, which the exact flow conserves. The first
 * quarter of the run only fills a multistep method's history. */
bool und_compute_ode_error(const und_test_problem *problem, size_t step_count, double *error);
/* The mean distance from a run with twice the steps, over a sample of Brownian paths. */
bool und_compute_strong_error(const und_test_problem *problem, size_t step_count, double *error);
/* The error in the distribution of the final state given the initial state, for Gaussian data. */
bool und_compute_weak_error(const und_test_problem *problem, size_t step_count, double *error);

/* Two geometric Brownian motions with drift rates 0.5 and -1: with diagonal noise, and with a
 * matrix whose columns commute. */
extern const char *const und_geometric_processes[2];
/* For one of those processes: the error in the first and second moments after one step of
 * 1 / step_count, times step_count. */
bool und_compute_local_weak_error(const und_test_problem *problem, size_t step_count,
                                  double *error);

#endif
