/* The spectral model, as samplers and the likelihood use it. */
#include "harness/hdf5_reader.h"
#include "harness/result_assertions.h"
#include "harness/subprocess.h"

#include <math.h>

#define DOUBLE_WELL                                                                                \
    "data: {type: gaussian, mean: [0.5], std: 0.5}\n"                                              \
    "process: {type: formula, drift: x1 - x1^3, diffusion: 0.7, t_max: 3}\nmodel: spectral\n"

static double compute_mean_difference(const char *path, const char *other_path)
{
    dataset a = read_dataset(path);
    dataset b = read_dataset(other_path);
    double sum = 0;
    for (size_t i = 0; i < a.count; i++)
        sum += fabs(a.values[i] - b.values[i]);
    return sum / a.count;
}

static void test_spectral_matches_exact_model_in_each_dimension()
{
    static const struct {
        const char *data, *process;
        double tolerance; /* ten times what the tables' resolution gives */
    } cases[] = {
        {"{type: mixture, means: [[-1], [2]], std: 0.3}", "flow", 1e-6},
        {"{type: mixture, means: [[-1, 0], [1, 1]], std: 0.4}", "vp", 1e-4},
        {"{type: gaussian, mean: [1, 2, 3], std: [1, 0.9, 1.1]}", "{type: ve, sigma: 0.7}", 1e-3},
    };
    for (size_t i = 0; i < sizeof cases / sizeof *cases; i++) {
        set_test_context("%s", cases[i].data);
        run_experiment(
            FORMAT("data: %s\nprocess: %s\nstages:\n"
                   "  a: {do: simulate, particles: 256, steps: 40, model: exact}\n"
                   "  b: {do: simulate, particles: 256, steps: 40, model: spectral, noise: a}",
                   cases[i].data, cases[i].process),
            "");
        CHECK_NEAR(compute_mean_difference("a/samples", "b/samples"), 0, cases[i].tolerance);
    }
}

static void test_reversed_double_well_recovers_initial_distribution()
{
    run_experiment(DOUBLE_WELL "stages:\n"
                               "  sde: {do: simulate, particles: 1e4}\n"
                               "  stray: {do: simulate, particles: 64, t_start: 3,\n"
                               "          start: {type: points, values: [[-5], [5]]}}\n"
                               "  scored: {do: likelihood, examples: 64}",
                   "");
    CHECK(read_dataset("sde/variance").values[0] > 0.7); /* it has spread over both wells */
    check_estimate("sde/mean", 1, 0.5, 0);
    check_estimate("sde/variance", 1, 0.25, 0);
    CHECK_NEAR(read_last_value("stray/mean"), 0.5,
               1); /* from a density of 1e-250, back to the data */
    /* The integrator's tolerance, over some tens of steps. */
    CHECK_NEAR(compute_mean_difference("scored/log_likelihood", "scored/log_likelihood_exact"), 0,
               1e-4);
}

static double compute_fraction_near_support(const char *path, double distance)
{
    dataset x = read_dataset(path);
    size_t near_count = 0;
    for (size_t i = 0; i < x.count; i += 2) {
        double min_distance = INFINITY;
        for (int column = 0; column < 4; column++)
            for (int row = column % 2; row < 4; row += 2)
                min_distance = fmin(min_distance, fmax(fabs(x.values[i] - (2 * column - 3)),
                                                       fabs(x.values[i + 1] - (2 * row - 3))));
        near_count += min_distance < 1 + distance;
    }
    return 2.0 * near_count / x.count;
}

static void test_checkerboard_is_sampled_from_distant_initial_states()
{
    run_experiment("data: checkerboard\nprocess: vp\nmodel: {type: spectral, cells: 160}\nstages:\n"
                   "  a: {do: simulate, particles: 2000}\n"
                   "  far: {do: simulate, particles: 500, t_start: 0.05,\n"
                   "        start: {type: gaussian, mean: [0, 0], std: 20}}",
                   "");
    const double smoothing_std = 8.0 / (160 - 17); /* the smallest that the cells resolve */
    CHECK_NEAR(compute_fraction_near_support("a/samples", 4 * smoothing_std), 1, 0);
    check_estimate("a/variance", 2, 16.0 / 3, smoothing_std * smoothing_std);
    CHECK(read_last_value("far/variance") < 25); /* from 400 */
}

static void test_formula_density_likelihood_matches_exact()
{
    run_experiment("data: {type: formula, log_density: -2*(x1^2 - 1)^2 + x1, box: [-3, 3]}\n"
                   "process: vp\nstages: {a: {do: likelihood, model: spectral, examples: 64}}",
                   "");
    CHECK_NEAR(compute_mean_difference("a/log_likelihood", "a/log_likelihood_exact"), 0,
               1e-4); /* as above */
}

static void check_reverse_run_recovers_data(const char *process)
{
    run_experiment(FORMAT("data: gaussian\nprocess: {type: formula, %s}\nmodel: spectral\n"
                          "stages: {s: {do: simulate, particles: 2000}}\n",
                          process),
                   "--threads 1");
    /* The bias that default steps allow is within check_estimate's five standard errors. */
    const size_t index = read_dataset("s/mean").count - 1;
    check_estimate("s/mean", index, 0, 0);
    check_estimate("s/variance", index, 1, 0);
}

static void test_discontinuous_drift_is_reversed()
{
    check_reverse_run_recovers_data("drift: 1 - 2*step(x1), t_max: 30");
}

static void test_bridge_is_reversed_from_before_its_singular_end()
{
    check_rejected("data: gaussian\nprocess: {type: formula, drift: (3 - x1)/(10 - t), t_max: 10}\n"
                   "model: spectral\nstages: {s: {do: simulate}}\n",
                   "lower t_max, for example to 9.9");
    check_reverse_run_recovers_data("drift: (3 - x1)/(10 - t), t_max: 9.9");
}

SUITE(spectral, TEST(test_discontinuous_drift_is_reversed),
      TEST(test_bridge_is_reversed_from_before_its_singular_end),
      TEST(test_spectral_matches_exact_model_in_each_dimension),
      TEST(test_reversed_double_well_recovers_initial_distribution),
      TEST(test_checkerboard_is_sampled_from_distant_initial_states),
      TEST(test_formula_density_likelihood_matches_exact))
