/* Closed-form values for a single Gaussian under Brownian motion. */
#include "harness/experiment_snippets.h"
#include "harness/hdf5_reader.h"
#include "harness/result_assertions.h"
#include "harness/subprocess.h"

#include <math.h>

static void test_forward_sde_and_ode_have_same_marginals()
{
    run_experiment(BROWNIAN_GAUSSIAN
                   "  run: {do: simulate, direction: forward, steps: 30, grid: uniform,\n"
                   "        record: {times: [0, 1, 3]}, sweep: {dynamics: [sde, ode]}}\n",
                   "");
    const double *t = read_dataset("run/time").values;
    for (size_t i = 0; i < 6; i++) {
        check_estimate("run/mean", i, 2, 0);
        check_estimate("run/variance", i, 1 + t[i % 3], 0);
        CHECK_NEAR(read_dataset("run/variance_exact").values[i], 1 + t[i % 3], 1e-14);
    }
}

static void test_quadratic_variation_distinguishes_sde_from_ode()
{
    run_experiment(BROWNIAN_GAUSSIAN
                   "  run: {do: simulate, direction: forward, particles: 1e4, grid: uniform,\n"
                   "        sweep: {dynamics: [sde, ode], steps: [30, 300]}}\n",
                   "");
    const double ode_constant = 0.75 * log(4); /* T times the integral of the mean squared speed */
    check_estimate("run/quadratic_variation", 1, 3, 0);
    check_estimate("run/quadratic_variation", 3, 3, 0);
    check_estimate("run/quadratic_variation", 5, ode_constant / 30, 0);
    check_estimate("run/quadratic_variation", 7, ode_constant / 300, 0);
    CHECK_NEAR(read_dataset("run/quadratic_variation_exact").values[1], 3, 1e-12);
    CHECK_NEAR(read_last_value("run/quadratic_variation_exact"), 0, 0);
}

static void test_two_time_covariance_distinguishes_sde_from_ode()
{
    run_experiment(BROWNIAN_GAUSSIAN
                   "  run: {do: simulate, direction: forward, steps: 30, sweep: {stochasticity: "
                   "[1, 0, 0.5]},\n"
                   "        record: {times: [1, 3], two_time_covariance: true}}\n",
                   "");
    const double expected[] = {2, sqrt(8), sqrt(8) * pow(0.5, 0.125)};
    for (size_t i = 0; i < 3; i++) {
        check_estimate("run/two_time_covariance", 4 * i + 1, expected[i], 0);
        check_estimate("run/two_time_covariance", 4 * i + 2, expected[i], 0);
        CHECK_NEAR(read_dataset("run/two_time_covariance_exact").values[4 * i + 1], expected[i],
                   1e-14);
    }
}

static void test_reverse_variance_matches_forward_marginals()
{
    run_experiment(BROWNIAN_GAUSSIAN
                   "  run: {do: simulate, steps: 60, grid: uniform, record: {times: 4},\n"
                   "        sweep: {dynamics: [sde, ode]}}\n",
                   "");
    for (size_t i = 0; i < 8; i++)
        check_estimate("run/variance", i, 4.0 - i % 4, 0);
}

static void test_three_euler_steps_have_known_error()
{
    run_experiment(
        BROWNIAN_GAUSSIAN
        "  run: {do: simulate, dynamics: ode, steps: 3, grid: uniform,\n"
        "        start: {type: points, values: [[4]]}, sweep: {integrator: [euler, exact]}}\n",
        "");
    CHECK_NEAR(read_dataset("run/samples").values[0], 3.09375, 1e-14);
    CHECK_NEAR(read_dataset("run/samples").values[1], 3, 1e-14);
}

static void test_biased_score_gives_known_variance()
{
    run_experiment(BROWNIAN_GAUSSIAN
                   "  run: {do: simulate, model: {type: perturbed, base: exact, bias: 0.1},\n"
                   "        steps: 30, grid: uniform, particles: 1e6, record: {samples: 0},\n"
                   "        sweep: {dynamics: [ode, sde]}}\n",
                   "");
    check_estimate("run/variance", 1, pow(4, -0.1), 0);
    check_estimate("run/variance", 3, 0.86491, 0);
}

static void test_log_density_change_matches_closed_form()
{
    run_experiment(BROWNIAN_GAUSSIAN
                   "  run: {do: simulate, direction: forward, dynamics: ode,\n"
                   "        start: {type: points, values: [[3]]}, record: {log_density: true}}\n",
                   "");
    const double rk4_error = 1e-9; /* at 200 steps */
    CHECK_NEAR(read_last_value("run/samples"), 4, rk4_error);
    CHECK_NEAR(read_last_value("run/log_density_change"), -M_LN2, rk4_error);
    CHECK_NEAR(0.24197 * exp(read_last_value("run/log_density_change")), 0.12099, 1e-5);
}

static void test_standard_prior_gives_known_bias()
{
    run_experiment(BROWNIAN_GAUSSIAN
                   "  run: {do: simulate, prior: standard, steps: 60, grid: uniform,\n"
                   "        sweep: {dynamics: [ode, sde]}}\n",
                   "");
    check_estimate("run/mean", 1, 1, 0);
    check_estimate("run/variance", 1, 0.75, 0);
    check_estimate("run/mean", 3, 1.5, 0);
    check_estimate("run/variance", 3, 0.9375, 0);
}

static void test_rotation_of_isotropic_gaussian_is_rigid()
{
    run_experiment(
        BROWNIAN_GAUSSIAN
        "  run: {do: simulate, data: {type: gaussian, mean: [0, 0]}, rotation: 0.4,\n"
        "        direction: forward, dynamics: ode, start: {type: points, values: [[1, 0]]}}\n",
        "");
    CHECK_NEAR(read_dataset("run/samples").values[0], 2 * cos(1.2), 1e-8);
    CHECK_NEAR(read_dataset("run/samples").values[1], 2 * sin(1.2), 1e-8);
}

static void check_marginals_are_exact(size_t particle_count, double bin_width)
{
    dataset density = read_dataset("run/marginals");
    dataset exact = read_dataset("run/marginals_exact");
    for (size_t i = 0; i < density.count; i++) {
        double expected = exact.values[i] * bin_width * particle_count;
        CHECK_NEAR(density.values[i] * bin_width * particle_count, expected,
                   5 * sqrt(expected + 1));
    }
}

static void test_rotation_and_stochasticity_preserve_mixture_marginals()
{
    const char *yaml_format = UNEVEN_MIXTURE
        "  run: {do: simulate, particles: 1e4, sweep: {%s},\n"
        "        record: {times: [0, 0.2, 0.5], marginals: {bins: 16, range: [-4, 4]}}}\n";
    run_experiment(FORMAT(yaml_format, "rotation: [0, 3], dynamics: [ode]"), "");
    check_marginals_are_exact(10000, 0.5);
    dataset samples = read_dataset("run/samples");
    CHECK(fabs(samples.values[0] - samples.values[samples.count / 2]) > 0.01);

    run_experiment(FORMAT(yaml_format, "stochasticity: [0, 0.5, 1, 2], direction: [reverse]"), "");
    check_marginals_are_exact(10000, 0.5);
    run_experiment(FORMAT(yaml_format, "stochasticity: [0, 0.5, 1, 2], direction: [forward]"), "");
    check_marginals_are_exact(10000, 0.5);
}

static void test_round_trip_error_has_integrator_order()
{
    run_experiment(
        UNEVEN_MIXTURE
        "  out: {do: simulate, direction: forward, dynamics: ode, grid: uniform, particles: 50,\n"
        "        record: {snapshots: 50}, sweep: {integrator: [euler, heun, rk4], steps: [100, "
        "200]}}\n"
        "  back: {do: simulate, dynamics: ode, grid: uniform, start: {type: stage, stage: out}}\n",
        "");
    const size_t size = 100;
    const double *initial = read_dataset("out/snapshots").values;
    const double *final = read_dataset("back/samples").values;
    const double orders[] = {1, 2, 4};
    for (size_t method = 0; method < 3; method++) {
        double errors[2] = {};
        for (size_t i = 0; i < 2 * size; i++)
            errors[i / size] += fabs(final[2 * method * size + i] - initial[i % size]);
        CHECK(log2(errors[0] / errors[1]) > orders[method] - 0.2); /* even orders gain one */
    }
}

SUITE(closed_form, TEST(test_forward_sde_and_ode_have_same_marginals),
      TEST(test_quadratic_variation_distinguishes_sde_from_ode),
      TEST(test_two_time_covariance_distinguishes_sde_from_ode),
      TEST(test_reverse_variance_matches_forward_marginals),
      TEST(test_three_euler_steps_have_known_error), TEST(test_biased_score_gives_known_variance),
      TEST(test_log_density_change_matches_closed_form), TEST(test_standard_prior_gives_known_bias),
      TEST(test_rotation_of_isotropic_gaussian_is_rigid),
      TEST(test_rotation_and_stochasticity_preserve_mixture_marginals),
      TEST(test_round_trip_error_has_integrator_order))
