#include "harness/hdf5_reader.h"
#include "harness/result_assertions.h"
#include "harness/subprocess.h"

#include <gsl/gsl_statistics_double.h>
#include <math.h>

#define BROWNIAN_EXAMPLE                                                                           \
    "data: {type: gaussian, mean: [2], std: 1}\n"                                                  \
    "process: {type: ve, schedule: brownian, sigma: 1, t_max: 3}\n"

static void run_convergence(const char *problem, const char *keys)
{
    run_experiment(FORMAT("%sstages:\n  s: {do: convergence, %s}\n", problem, keys), "");
}

static void test_three_euler_steps_have_known_error()
{
    run_convergence(BROWNIAN_EXAMPLE,
                    "dynamics: ode, integrator: euler, grid: uniform, steps: [3, 30], "
                    "start: {type: points, values: [[4]]}");
    CHECK_NEAR(read_dataset("s/strong_error").values[0], 0.09375, 1e-10);
    CHECK_NEAR(read_dataset("s/weak_error").values[0], 0.09375, 1e-10);
    CHECK(read_dataset("s/evaluations").values[1] == 30);
    CHECK(read_last_value("s/reference_error") < 1e-10);
}

static void test_ode_orders_match_theory()
{
    static const double orders[] = {1, 2, 4};
    run_convergence(BROWNIAN_EXAMPLE,
                    "dynamics: ode, grid: uniform, particles: 256, steps: [20, 30, 80], "
                    "sweep: {integrator: [euler, sra1, rk4]}");
    for (size_t i = 0; i < sizeof orders / sizeof *orders; i++) {
        CHECK_NEAR(read_dataset("s/strong_order").values[i], orders[i], 0.2);
        CHECK_NEAR(read_dataset("s/weak_order").values[i], orders[i], 0.2);
    }
}

/* The standard deviation that Euler-Maruyama reaches on the reverse SDE. */
static double compute_euler_std(int steps)
{
    double h = 3.0 / steps;
    double variance = 4;
    for (int i = 0; i < steps; i++)
        variance = variance * pow(1 - h / (4 - i * h), 2) + h;
    return sqrt(variance);
}

static void test_sde_errors_use_shared_brownian_path()
{
    run_convergence(BROWNIAN_EXAMPLE, "integrator: euler, grid: uniform, steps: [8, 16, 32]");
    for (size_t i = 0; i < 3; i++)
        check_estimate("s/weak_error", i, compute_euler_std(8 << i) - 1, 0);
    CHECK_NEAR(read_last_value("s/strong_order"), 1, 0.1);
    CHECK_NEAR(read_last_value("s/weak_order"), 1, 0.1);
}

static void test_order_standard_error_matches_std_over_seeds()
{
    enum { SEED_COUNT = 40 };
    const char *seeds = "0";
    for (int seed = 1; seed < SEED_COUNT; seed++)
        seeds = FORMAT("%s, %d", seeds, seed);
    run_convergence(BROWNIAN_EXAMPLE,
                    FORMAT("integrator: euler, grid: uniform, steps: [2, 4, 8], "
                           "reference_steps: 32, particles: 2000, sweep: {seed: [%s]}",
                           seeds));
    static const char *const names[] = {"s/strong_order", "s/weak_order"};
    for (size_t i = 0; i < 2; i++) {
        dataset orders = read_dataset(names[i]);
        dataset se = read_dataset(FORMAT("%s_se", names[i]));
        double ratio =
            gsl_stats_sd(orders.values, 1, SEED_COUNT) / gsl_stats_mean(se.values, 1, SEED_COUNT);
        CHECK_NEAR(ratio, 1, 4 / sqrt(2.0 * SEED_COUNT)); /* four standard errors of a sample std */
    }
}

static void test_exact_integrator_has_nan_order()
{
    run_convergence(BROWNIAN_EXAMPLE, "direction: forward, steps: [2, 4], particles: 64");
    CHECK(read_last_value("s/strong_error") < 1e-13);
    CHECK(isnan(read_last_value("s/strong_order")));
}

static void test_infinite_diffusion_uses_exponential_reference()
{
    run_convergence("data: {type: gaussian, mean: [2], std: 1}\nprocess: flow\n",
                    "integrator: {type: ddim, eta: 1}, particles: 500");
    CHECK_CONTAINS(read_attribute("s", "settings"), "dpmpp");
    CHECK_NEAR(read_last_value("s/strong_order"), 1, 0.2);
}

static void test_incompatible_steps_and_integrators_are_rejected()
{
    static const char *const cases[][2] = {
        {"steps: [97, 101, 103]", "divide one another"},
        {"steps: [20, 10]", "strictly increasing integers, but contains 10"},
        {"steps: [2.5, 10]", "integers, but contains 2.5"},
        {"steps: [4, 8], reference_steps: 20", "multiple of 8"},
        {"integrator: predictor_corrector", "'predictor_corrector' draws its own noise"},
    };
    for (size_t i = 0; i < sizeof cases / sizeof *cases; i++)
        check_rejected(FORMAT(BROWNIAN_EXAMPLE "stages: {s: {do: convergence, %s}}\n", cases[i][0]),
                       cases[i][1]);
}

SUITE(convergence, TEST(test_three_euler_steps_have_known_error),
      TEST(test_ode_orders_match_theory), TEST(test_sde_errors_use_shared_brownian_path),
      TEST(test_order_standard_error_matches_std_over_seeds),
      TEST(test_exact_integrator_has_nan_order),
      TEST(test_infinite_diffusion_uses_exponential_reference),
      TEST(test_incompatible_steps_and_integrators_are_rejected))
