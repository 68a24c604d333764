/* An integrator must converge at the orders it declares, in each direction that it accepts. */
#include "app/conformance/integrator_problem.h"
#include "app/sampler/stepping.h"

#include "app/conformance/determinism.h"
#include "lib/numerics/moments.h"

#include <math.h>

static constexpr double order_tolerance = 0.2;
/* An error below this is rounding error, and cannot be used to estimate an order. */
static constexpr double rounding_floor = 1e-12;
/* Not 1, so that confusing the stochasticity with its square is detected. */
static constexpr double test_stochasticity = 0.7;
static constexpr double weak_span_fraction = 0.25;

/* Errors are measured at step counts from min_steps to max_steps, increasing by `factor`. The last
 * two errors above rounding_floor determine the order. */
typedef struct order_test {
    const char *name;
    bool (*compute_error)(const und_test_problem *problem, size_t step_count, double *error);
    size_t min_steps, max_steps, factor;
} order_test;

static const order_test ode_test = {"the", und_compute_ode_error, 16, 512, 2};
static const order_test strong_test = {"the strong", und_compute_strong_error, 256, 1024, 4};
static const order_test weak_test = {"the weak", und_compute_weak_error, 32, 64, 2};

static bool is_supported(const und_test_problem *problem)
{
    und_sampler sampler;
    return und_test_problem_plan(problem, 1, &sampler);
}

static void report_failed_run(und_check_context *context)
{
    und_check_record_result(context, false, "the run failed: %s", context->setup.error->message);
}

static void check_order(und_check_context *context, const und_test_problem *problem,
                        const order_test *test, double declared_order)
{
    double order = INFINITY;
    double previous_error = NAN;
    for (size_t step_count = test->min_steps; step_count <= test->max_steps;
         step_count *= test->factor) {
        double error;
        if (!test->compute_error(problem, step_count, &error)) {
            report_failed_run(context);
            return;
        }
        if (error < rounding_floor)
            break;
        order = log(previous_error / error) / log(test->factor);
        previous_error = error;
    }
    und_check_record_result(
        context, order == declared_order || fabs(order - declared_order) <= order_tolerance,
        "%s order is %.2f, declared %g", test->name, order, declared_order);
}

/* An adaptive method has no order with respect to the grid; it must be accurate even on a grid of
 * one step. */
static void check_adaptive(und_check_context *context, const und_test_problem *problem)
{
    const double tolerance = 1e-3;
    double error;
    if (und_compute_ode_error(problem, 1, &error))
        und_check_record_result(context, error < tolerance,
                                "the adaptive error is %.1e, allowed %g", error, tolerance);
    else
        report_failed_run(context);
}

/* For a method that does not follow the sample paths of the dynamics, or that supports only
 * chains. */
static void check_marginal(und_check_context *context, const und_test_problem *problem)
{
    enum { STEP_COUNT = 1000, PARTICLE_COUNT = 2048, MAX_STANDARD_ERRORS = 5 };
    und_sampler sampler;
    if (!und_test_problem_plan(problem, STEP_COUNT, &sampler)) {
        report_failed_run(context);
        return;
    }
    und_tile_stepper stepper = und_tile_stepper_new(problem, &sampler, PARTICLE_COUNT);
    if (!und_tile_stepper_advance(&stepper, STEP_COUNT)) {
        report_failed_run(context);
        return;
    }
    und_moments moments = {};
    und_moments_add(&moments, stepper.state, PARTICLE_COUNT);
    und_estimate mean = und_moments_get_mean(&moments);
    und_estimate variance = und_moments_get_variance(&moments);
    double exact_mean = und_test_problem_get_mean(problem, 0, &sampler.grid.instants[STEP_COUNT]);
    double exact_variance =
        und_test_problem_get_variance(problem, 0, &sampler.grid.instants[STEP_COUNT]);
    und_check_record_result(
        context,
        fabs(mean.value - exact_mean) <= MAX_STANDARD_ERRORS * mean.se &&
            fabs(variance.value - exact_variance) <= MAX_STANDARD_ERRORS * variance.se,
        "the run ends with mean %.3f and variance %.3f; the marginal has %.3f and %.3f", mean.value,
        variance.value, exact_mean, exact_variance);
}

/* A failed run outputs its last state; the subsequent checks report the failure. */
static void run_to_end(const void *sampler, und_tile *tile, double *out)
{
    const und_sampler *self = sampler;
    und_error ignored;
    und_tile_stepper stepper = {self, *tile, und_scratch(tile, self->state_rows),
                                .error = &ignored};
    und_fill(self->state_rows * tile->width, 0, stepper.state);
    und_sampler_begin(self, &stepper.tile, stepper.state);
    und_tile_stepper_advance(&stepper, self->grid.step_count);
    und_scale(tile->dim * tile->width, 1, stepper.state, out);
}

static void check_independence(und_check_context *context, const und_test_problem *problem)
{
    enum { STEP_COUNT = 12 };
    und_sampler sampler;
    if (!und_test_problem_plan(problem, STEP_COUNT, &sampler)) {
        report_failed_run(context);
        return;
    }
    und_determinism_case test_case = {.compute_outputs = run_to_end,
                                      .self = &sampler,
                                      .threaded_self = &sampler,
                                      .dim = problem->setup.data->dim,
                                      .row_count = problem->setup.data->dim};
    und_check_determinism(context, &test_case);
}

/* `linear` and `nonlinear` differ only in their data. Does nothing if the integrator rejects the
 * dynamics. */
static void check_dynamics(und_check_context *context, und_test_problem linear,
                           und_test_problem nonlinear, int dynamics)
{
    linear.settings.dynamics = nonlinear.settings.dynamics = dynamics;
    if (dynamics == UND_SDE) {
        linear.settings.stochasticity = test_stochasticity;
        if (!is_supported(&linear))
            linear.settings.stochasticity = NAN;
        nonlinear.settings.stochasticity = linear.settings.stochasticity;
    }
    und_sampler sampler;
    if (!und_test_problem_plan(&linear, 1, &sampler))
        return;
    /* The mixture exercises order conditions that a linear drift does not. */
    const und_test_problem *test_problem = is_supported(&nonlinear) ? &nonlinear : &linear;
    const und_integrator *integrator = &sampler.integrator;

    context->result_prefix =
        und_format(context->setup.arena, "%s %s", sampler.dynamics.reverse ? "reverse" : "forward",
                   dynamics == UND_ODE ? "ODE" : "SDE");
    check_independence(context, test_problem);
    if (integrator->own_noise || (integrator->adaptive && dynamics == UND_SDE)) {
        check_marginal(context, &linear);
    } else if (integrator->adaptive) {
        check_adaptive(context, test_problem);
    } else if (dynamics == UND_ODE) {
        check_order(context, test_problem, &ode_test, integrator->ode_order);
    } else {
        check_order(context, test_problem, &strong_test, integrator->strong_order);
        /* The least-squares fit limits the step count, so the time span is shortened to keep the
         * steps small. */
        und_sampler_settings *settings = &linear.settings;
        settings->t_end =
            settings->t_start + weak_span_fraction * (settings->t_end - settings->t_start);
        check_order(context, &linear, &weak_test, integrator->weak_order);
    }
    context->result_prefix = nullptr;
}

/* Checks the orders for each other noise type that the integrator accepts. */
static void check_noise_types(und_check_context *context)
{
    static const order_test local_weak_test = {"the weak", und_compute_local_weak_error, 32, 64, 2};
    const struct {
        const char *name, *process;
        bool has_exact_moments;
    } cases[] = {
        {"diagonal noise", und_geometric_processes[0], true},
        {"commuting noise", und_geometric_processes[1], true},
        {"coupled diagonal noise", "{type: formula, diffusion: [cos(x2), sin(x1)]}", false},
        {"general noise", "{type: formula, diffusion: [[cos(x2), 0.3], [0, sin(x1)]]}", false},
        {"constant matrix", "{type: formula, drift: [x2, -x1], diffusion: [[0], [1]]}", false},
    };
    for (size_t i = 0; i < sizeof cases / sizeof *cases; i++) {
        und_test_problem problem;
        und_sampler sampler;
        if (!und_test_problem_init_forward(&problem, context,
                                           "{type: gaussian, mean: [1, 0.5], std: 0.1}",
                                           cases[i].process) ||
            !und_test_problem_plan(&problem, 1, &sampler) || sampler.integrator.adaptive)
            continue;
        context->result_prefix = cases[i].name;
        if (cases[i].has_exact_moments)
            check_order(context, &problem, &local_weak_test, sampler.integrator.weak_order);
        /* Commuting columns need no Levy areas, so they can exceed the declared strong order. */
        if (cases[i].process != und_geometric_processes[1])
            check_order(context, &problem, &strong_test, sampler.integrator.strong_order);
    }
    context->result_prefix = nullptr;
}

static const char pair_data[] =
    "{type: markov_chain, length: 2, initial: [0.4, 0.6], transition: [[0.9, 0.1], [0.3, 0.7]]}";
static const double pair_probabilities[2][2] = {{0.4 * 0.9, 0.4 * 0.1}, {0.6 * 0.3, 0.6 * 0.7}};

/* The two sites of pair_data are correlated, which detects a method that samples them
 * independently. */
static void check_pair_frequencies(und_check_context *context, const und_test_problem *problem)
{
    enum { STEP_COUNT = 400, PARTICLE_COUNT = 2048, MAX_STANDARD_ERRORS = 5 };
    und_sampler sampler;
    if (!und_test_problem_plan(problem, STEP_COUNT, &sampler)) {
        report_failed_run(context);
        return;
    }
    und_tile_stepper stepper = und_tile_stepper_new(problem, &sampler, PARTICLE_COUNT);
    if (!und_tile_stepper_advance(&stepper, sampler.grid.step_count)) {
        report_failed_run(context);
        return;
    }
    double max_z_score = 0;
    for (int first = 0; first < 2; first++)
        for (int second = 0; second < 2; second++) {
            const double probability = pair_probabilities[first][second];
            const double expected = PARTICLE_COUNT * probability;
            double count = 0;
            for (size_t lane = 0; lane < PARTICLE_COUNT; lane++)
                count +=
                    stepper.state[lane] == first && stepper.state[PARTICLE_COUNT + lane] == second;
            max_z_score =
                fmax(max_z_score, fabs(count - expected) / sqrt(expected * (1 - probability)));
        }
    und_check_record_result(
        context, max_z_score <= MAX_STANDARD_ERRORS,
        "the run ends with the data's joint distribution (%.1f standard errors off)", max_z_score);
}

static void check_categorical_processes(und_check_context *context)
{
    static const char *const processes[] = {"masked", "uniform"};
    for (size_t i = 0; i < sizeof processes / sizeof *processes; i++) {
        und_test_problem problem;
        if (!und_test_problem_init_reverse(&problem, context, pair_data, processes[i]) ||
            !is_supported(&problem))
            continue;
        context->result_prefix = processes[i];
        check_independence(context, &problem);
        check_pair_frequencies(context, &problem);
    }
    context->result_prefix = nullptr;
}

bool und_check_integrator(und_check_context *context)
{
    und_test_problem linear;
    und_test_problem nonlinear;
    if (!und_test_problem_init(&linear, context, UND_ONE_GAUSSIAN) ||
        !und_test_problem_init(&nonlinear, context, UND_TWO_GAUSSIANS))
        return false;
    for (int dynamics = UND_SDE; dynamics <= UND_ODE; dynamics++) {
        check_dynamics(context, linear, nonlinear, dynamics);
        check_dynamics(context, und_test_problem_reverse(linear),
                       und_test_problem_reverse(nonlinear), dynamics);
    }
    check_noise_types(context);
    const bool supports_real_states = context->results != nullptr;
    check_categorical_processes(context);
    if (supports_real_states)
        return true;

    und_test_problem chain;
    if (!und_test_problem_init(&chain, context, UND_GAUSSIAN_ON_CHAIN) || !is_supported(&chain))
        return context->results != nullptr;
    check_independence(context, &chain);
    check_marginal(context, &chain);
    return true;
}
