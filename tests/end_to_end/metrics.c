#include "harness/experiment_snippets.h"
#include "harness/hdf5_reader.h"
#include "harness/result_assertions.h"
#include "harness/subprocess.h"

#include <math.h>

static double compute_shifted_kernel_mean(double bandwidth, double shift)
{
    double sum = 0;
    for (int i = 0; i < 3; i++) {
        const double width = bandwidth * pow(4, -i);
        sum +=
            width / sqrt(width * width + 2) * exp(-shift * shift / (2 * (width * width + 2))) / 3;
    }
    return sum;
}

/* With the standard prior and t_start = 1e-9, the sample is N(0, 1) and the target N(1, 1). */
static void test_distances_match_closed_form_for_shifted_gaussians()
{
    run_experiment(
        "data: {type: gaussian, mean: [1]}\nstages:\n"
        "  run: {do: simulate, prior: standard, t_start: 1e-9, steps: 1, particles: 5e4,\n"
        "        metrics: [kl, total_variation, sliced_wasserstein, mmd]}\n",
        "");
    const double binning_bias = 0.02;
    check_estimate("run/kl", 0, 0.5, binning_bias);
    check_estimate("run/total_variation", 0, erf(0.5 / M_SQRT2), 0);
    check_estimate("run/sliced_wasserstein", 0, 1, 0);
    check_estimate("run/mmd", 0,
                   2 * (compute_shifted_kernel_mean(1, 0) - compute_shifted_kernel_mean(1, 1)), 0);
    check_estimate("run/mmd_floor", 0, 0, 0);
    CHECK(read_last_value("run/kl_floor") < 0.005 &&
          read_last_value("run/sliced_wasserstein_floor") < 0.03);
}

static void test_exact_sampler_attains_metric_floor()
{
    static const char *const names[] = {"kl", "total_variation", "sliced_wasserstein", "mmd"};
    run_experiment(
        UNEVEN_MIXTURE
        "  run: {do: simulate, particles: 1e4, sweep: {t_end: [0, 0.3]},\n"
        "        metrics: [kl, total_variation, sliced_wasserstein, mmd, mode_weights]}\n",
        "");
    for (size_t point = 0; point < 2; point++) {
        for (size_t i = 0; i < sizeof names / sizeof *names; i++)
            check_estimate(FORMAT("run/%s", names[i]), point,
                           read_dataset(FORMAT("run/%s_floor", names[i])).values[point],
                           5 * read_dataset(FORMAT("run/%s_floor_se", names[i])).values[point]);
        check_estimate("run/mode_weights", 2 * point, 0.75, 0);
        check_estimate("run/mode_weights_floor", 2 * point + 1, 0.25, 0);
    }
}

static void test_empirical_model_memorizes_and_wiener_does_not()
{
    run_experiment("data: {type: gaussian, dim: 12, size: 60}\nstages:\n"
                   "  run: {do: simulate, particles: 200, steps: 40, final_denoise: true, metrics: "
                   "memorised_fraction,\n"
                   "        sweep: {model: [empirical, wiener]}}\n",
                   "");
    CHECK_NEAR(read_dataset("run/memorised_fraction").values[0], 1, 0);
    CHECK_NEAR(read_last_value("run/memorised_fraction"), 0, 0);
    CHECK_NEAR(read_last_value("run/memorised_fraction_floor"), 0, 0); /* about 3^-12 */
}

/* The sample is N(0, 1) and the target N(1, 1). A bandwidth of 4 gives kernels of widths 4, 1 and
 * 1/4. Two cells split the target at |x - 1| = 0.6745, its median distance from the mean. */
static void test_metric_parameters_match_closed_form()
{
    run_experiment(
        "data: {type: gaussian, mean: [1]}\nstages:\n"
        "  run: {do: simulate, prior: standard, t_start: 1e-9, steps: 1, particles: 2e4,\n"
        "        metrics: [{type: mmd, bandwidth: 4}, {type: total_variation, cells: 2}]}\n",
        "");
    check_estimate("run/mmd", 0,
                   2 * (compute_shifted_kernel_mean(4, 0) - compute_shifted_kernel_mean(4, 1)), 0);
    const double quartile = 0.6745,
                 inner_mass = (erf((1 + quartile) / M_SQRT2) - erf((1 - quartile) / M_SQRT2)) / 2;
    check_estimate("run/total_variation", 0, 0.5 - inner_mass, 0);
}

/* For a point between two examples 1 apart, the ratio exceeds r within 1 / (r + 1) of either. */
static void test_memorization_ratio_sets_threshold()
{
    run_experiment(
        "data: {type: points, values: [[0], [1], [9]]}\nstages:\n"
        "  run: {do: simulate, direction: forward, start: {type: points, values: [[0.3]]},\n"
        "        t_end: 1e-6, steps: 1, particles: 16,\n"
        "        sweep: {metrics: [{type: memorised_fraction, ratio: 2}, {type: "
        "memorised_fraction, ratio: 3}]}}\n",
        "");
    CHECK_NEAR(read_dataset("run/memorised_fraction").values[0], 1, 0);
    CHECK_NEAR(read_last_value("run/memorised_fraction"), 0, 0);
}

static void test_invalid_metric_settings_are_rejected()
{
    static const char *const cases[][2] = {
        {"[mmd, mmd]", "metric mmd is listed twice"},
        {"[{type: kl, cells: 6}]", "cells = 6 must be a power of two"},
        {"{type: mmd, bandwith: 1}", "did you mean \"bandwidth\"?"},
        {"[{type: memorised_fraction, ratio: 1}]", "ratio = 1"},
    };
    for (size_t i = 0; i < sizeof cases / sizeof *cases; i++)
        check_rejected(FORMAT("data: {type: gaussian, dim: 1, size: 9}\nstages: {run: {do: "
                              "simulate, metrics: %s}}",
                              cases[i][0]),
                       cases[i][1]);
}

SUITE(metrics, TEST(test_metric_parameters_match_closed_form),
      TEST(test_memorization_ratio_sets_threshold), TEST(test_invalid_metric_settings_are_rejected),
      TEST(test_distances_match_closed_form_for_shifted_gaussians),
      TEST(test_exact_sampler_attains_metric_floor),
      TEST(test_empirical_model_memorizes_and_wiener_does_not))
