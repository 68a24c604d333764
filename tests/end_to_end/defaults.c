/* The defaults give correct results for data of any scale, on every process. */
#include "harness/hdf5_reader.h"
#include "harness/result_assertions.h"
#include "harness/subprocess.h"

#include <math.h>

static const char *const processes[] = {
    "vp",   "{type: vp, schedule: cosine}", "sub_vp",
    "ve",   "{type: ve, schedule: edm}",    "{type: ve, schedule: brownian}",
    "flow",
};
enum { PROCESS_COUNT = sizeof processes / sizeof *processes };

/* Regression cases from other implementations: off-center, narrow, wide, distant and correlated. */
static const char *const gaussians[] = {
    "mean: [5], std: 1",
    "mean: [0], std: 0.01",
    "mean: [0], std: 100",
    "mean: [1e4], std: 1",
    "mean: [0, 0], covariance: [[1, 0.9], [0.9, 1]]",
};

/* The exact integrator, on the same noise, cancels most of the sampling error. */
static void check_against_exact(const char *gaussian, const char *process, const char *keys)
{
    set_test_context("%s; %s; %s", gaussian, process, keys);
    run_experiment(FORMAT("data: {type: gaussian, %s}\nprocess: %s\nstages:\n"
                          "  run: {do: simulate, particles: 8192, %s}\n"
                          "  exact: {do: simulate, particles: 8192, %s, integrator: exact, noise: "
                          "run, steps: 200, grid: log_snr}\n",
                          gaussian, process, keys, keys),
                   "");
    dataset variance = read_dataset("run/variance");
    const size_t last = variance.count - 1;
    const double exact_variance = read_last_value("run/variance_exact");
    check_estimate("exact/variance", last, exact_variance, 0);
    CHECK_NEAR(variance.values[last], read_last_value("exact/variance"), 0.01 * exact_variance);
    CHECK_NEAR(read_last_value("run/mean"), read_last_value("exact/mean"),
               0.01 * sqrt(exact_variance));
}

static void test_sampling_recovers_variance_to_one_percent()
{
    for (size_t i = 0; i < PROCESS_COUNT * sizeof gaussians / sizeof *gaussians; i++) {
        check_against_exact(gaussians[i / PROCESS_COUNT], processes[i % PROCESS_COUNT],
                            "dynamics: sde");
        check_against_exact(gaussians[i / PROCESS_COUNT], processes[i % PROCESS_COUNT],
                            "dynamics: ode");
    }
}

static void test_forward_ode_resolves_narrow_singular_and_wide_data()
{
    const char *const extremes[] = {gaussians[1], "mean: [0, 0], covariance: [[1, 1], [1, 1]]",
                                    "mean: [0], std: 1e6"};
    for (size_t i = 0; i < PROCESS_COUNT * sizeof extremes / sizeof *extremes; i++)
        check_against_exact(extremes[i / PROCESS_COUNT], processes[i % PROCESS_COUNT],
                            "direction: forward, dynamics: ode");
}

static void test_narrow_column_variance_is_preserved_beside_wide_column()
{
    run_experiment("data: {type: points, values: [[-1000, 0.001], [1000, 0.001], [0, -0.002]]}\n"
                   "stages: {run: {do: simulate, particles: 2000},\n"
                   "         smooth: {do: simulate, particles: 2000, model: wiener}}",
                   "");
    const double variance = 2e-6;
    check_estimate("run/variance", 3, variance, 0.01 * variance);
    check_estimate("smooth/variance", 3, variance, 0.01 * variance);
    CHECK(read_last_value("smooth/time") == 0); /* where a full-rank Gaussian's score is finite */
}

static void test_correlation_is_preserved()
{
    run_experiment(
        FORMAT("data: {type: gaussian, %s}\nstages: {run: {do: simulate, particles: 2e4}}",
               gaussians[4]),
        "");
    dataset samples = read_dataset("run/samples");
    double product = 0;
    for (size_t i = 0; i < samples.count; i += 2)
        product += samples.values[i] * samples.values[i + 1] / samples.shape[0];
    CHECK_NEAR(product, 0.9, 5 * sqrt((1 + 0.81) / samples.shape[0]));
}

static void test_flow_moments_are_correct_in_both_directions()
{
    run_experiment("data: {type: mixture, means: [[-1], [3]], std: 0.3}\nprocess: flow\nstages:\n"
                   "  run: {do: simulate, particles: 2e4, sweep: {direction: [forward], dynamics: "
                   "[sde, ode]}}\n"
                   "  back: {do: simulate, particles: 2e4, sweep: {dynamics: [sde, ode]}}\n",
                   "");
    for (size_t final_index = 1; final_index < 4; final_index += 2) {
        check_estimate("run/mean", final_index, 0, 0);
        check_estimate("run/variance", final_index, 1, 0);
        check_estimate("back/mean", final_index, 1, 0);
        check_estimate("back/variance", final_index, 4.09, 0);
    }
}

static void test_large_mean_does_not_reduce_accuracy()
{
    run_experiment("data: {type: gaussian, mean: [1e8]}\nprocess: {type: ve, sigma: 1}\nstages:\n"
                   "  run: {do: simulate, particles: 2e4, record: {two_time_covariance: true}}\n",
                   "");
    check_estimate("run/variance", 0, 2, 0);
    check_estimate("run/variance", 1, 1, 0);
    check_estimate("run/two_time_covariance", 1, 1, 0);
    CHECK_NEAR(read_last_value("run/variance_se"), sqrt(2 / 2e4), 0.1 * sqrt(2 / 2e4));
}

SUITE(defaults, TEST(test_sampling_recovers_variance_to_one_percent),
      TEST(test_forward_ode_resolves_narrow_singular_and_wide_data),
      TEST(test_narrow_column_variance_is_preserved_beside_wide_column),
      TEST(test_correlation_is_preserved), TEST(test_flow_moments_are_correct_in_both_directions),
      TEST(test_large_mean_does_not_reduce_accuracy))
