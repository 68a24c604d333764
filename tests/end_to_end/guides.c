#include "harness/files.h"
#include "harness/hdf5_reader.h"
#include "harness/result_assertions.h"
#include "harness/subprocess.h"

#include <math.h>

#define TWO_MODES "data: {type: mixture, means: [[-1, -1], [1.5, 1]], std: 0.6, weights: [1, 2]}\n"
#define OBSERVED_POINT "observed: {type: points, values: [[0.2, -0.3]]}"
#define SMALL_ENSEMBLE "particles: 1500, steps: 50"

/* The bias from 50 steps and a few dozen candidates, in a mean or a variance of order 1. */
static constexpr double sampler_bias = 0.03;

static void run_guided_simulation(const char *problem, const char *guide, const char *keys)
{
    set_test_context("%s with %s", guide, keys);
    run_experiment(
        FORMAT("%sstages:\n  s: {do: simulate, guide: {%s}, %s}\n", problem, guide, keys),
        "--threads 1");
}

typedef struct moments {
    double mean[2], variance[2];
} moments;

/* Returns the moments of TWO_MODES times r by the trapezoid rule, which for Gaussians is exact to
 * rounding. */
static moments integrate_posterior_moments(double (*log_r)(double x1, double x2))
{
    enum { GRID_RADIUS = 140 };
    const double spacing = 0.05;
    double total = 0;
    moments sums = {};
    for (int i = -GRID_RADIUS; i <= GRID_RADIUS; i++)
        for (int j = -GRID_RADIUS; j <= GRID_RADIUS; j++) {
            const double x[2] = {i * spacing, j * spacing};
            double mass = exp(log_r(x[0], x[1])) *
                          (exp(-(pow(x[0] + 1, 2) + pow(x[1] + 1, 2)) / (2 * 0.36)) +
                           2 * exp(-(pow(x[0] - 1.5, 2) + pow(x[1] - 1, 2)) / (2 * 0.36)));
            total += mass;
            for (int axis = 0; axis < 2; axis++) {
                sums.mean[axis] += mass * x[axis];
                sums.variance[axis] += mass * x[axis] * x[axis];
            }
        }
    for (int axis = 0; axis < 2; axis++) {
        sums.mean[axis] /= total;
        sums.variance[axis] = sums.variance[axis] / total - pow(sums.mean[axis], 2);
    }
    return sums;
}

static void check_posterior(moments expected, double bias, double exact_tolerance)
{
    const size_t final_index = read_dataset("s/mean").count - 2;
    for (size_t axis = 0; axis < 2; axis++) {
        check_estimate("s/mean", final_index + axis, expected.mean[axis], bias);
        check_estimate("s/variance", final_index + axis, expected.variance[axis], bias);
        CHECK_NEAR(read_dataset("s/mean_exact").values[final_index + axis], expected.mean[axis],
                   exact_tolerance);
        CHECK_NEAR(read_dataset("s/variance_exact").values[final_index + axis],
                   expected.variance[axis], exact_tolerance);
    }
}

static void check_all_times(const char *name, double bias)
{
    dataset exact = read_dataset(FORMAT("s/%s_exact", name));
    for (size_t i = 0; i < exact.count; i++)
        check_estimate(FORMAT("s/%s", name), i, exact.values[i], bias);
}

static double compute_noisy_point_log_r(double x1, double x2)
{
    return -(pow(x1 - 0.2, 2) + pow(x2 + 0.3, 2)) / 2;
}

static void test_denoising_starts_at_observation_noise_level()
{
    static const char *const processes[] = {"vp", "flow", "ve"};
    for (size_t i = 0; i < sizeof processes / sizeof *processes; i++) {
        run_guided_simulation(FORMAT(TWO_MODES "process: %s\n", processes[i]),
                              "type: denoise, std: 1, " OBSERVED_POINT,
                              "particles: 2e4, record: {times: 3, marginals: {bins: 8}}");
        CHECK(!has_dataset("s/effective_sample_size"));
        CHECK_NEAR(read_dataset("s/sigma").values[0], read_dataset("s/alpha").values[0], 1e-9);
        check_posterior(integrate_posterior_moments(compute_noisy_point_log_r), 0.003,
                        1e-9); /* 200 steps of second order */
        check_all_times("mean", 0.003);
        check_all_times("variance", 0.003);
    }
}

/* Each of these preserves the marginals, but not the transition from the observation. */
static void test_other_dynamics_fall_back_to_candidates()
{
    static const char *const dynamics_keys[] = {"stochasticity: 0.7",
                                                "integrator: predictor_corrector"};
    for (size_t i = 0; i < sizeof dynamics_keys / sizeof *dynamics_keys; i++) {
        run_guided_simulation(TWO_MODES "process: vp\n", "type: denoise, std: 1, " OBSERVED_POINT,
                              FORMAT("particles: 600, steps: 100, %s", dynamics_keys[i]));
        CHECK(read_last_value("s/effective_sample_size") > 8);
        check_posterior(integrate_posterior_moments(compute_noisy_point_log_r), 2 * sampler_bias,
                        1e-9);
    }
}

static double compute_repeated_sum_log_r(double x1, double x2)
{
    return -(pow(x1 + x2 - 0.5, 2) + pow(2 * x1 + 2 * x2 - 0.7, 2)) / (2 * 0.3 * 0.3);
}

static void test_rank_deficient_matrix_is_supported()
{
    run_guided_simulation(TWO_MODES "process: flow\n",
                          "type: denoise, candidates: 32, std: 0.3, matrix: [[1, 1], [2, 2]], "
                          "observed: {type: points, values: [[0.5, 0.7]]}",
                          SMALL_ENSEMBLE);
    check_posterior(integrate_posterior_moments(compute_repeated_sum_log_r), sampler_bias, 1e-9);
    CHECK_NEAR(read_last_value("s/observed"), 0.7, 1e-15);
}

static double compute_line_log_r(double, double x2)
{
    return fabs(x2 + 0.3) < 1e-9 ? 0 : -INFINITY;
}

static void test_inpainting_fixes_observed_values_and_samples_posterior()
{
    run_guided_simulation(TWO_MODES "process: vp\n", "type: inpaint, mask: [0, 1], " OBSERVED_POINT,
                          SMALL_ENSEMBLE);
    moments expected = integrate_posterior_moments(compute_line_log_r);
    check_posterior(expected, sampler_bias + 1e-9, 1e-9);
    dataset samples = read_dataset("s/samples");
    for (size_t i = 1; i < samples.count; i += 2)
        CHECK(samples.values[i] == -0.3);

    run_guided_simulation(TWO_MODES "process: vp\n",
                          "type: inpaint, mask: [0, 1], method: paper, " OBSERVED_POINT,
                          "particles: 2e4");
    CHECK(read_last_value("s/samples") == -0.3);
    CHECK(fabs(read_dataset("s/mean").values[2] - expected.mean[0]) > 0.2); /* the rule is biased */
}

static double compute_ring_log_r(double x1, double x2)
{
    return -2 * pow(x1 * x1 + x2 * x2 - 1, 2) + x1;
}

static void test_formula_guide_multiplies_model_density()
{
    run_guided_simulation(TWO_MODES "process: vp\n",
                          "type: formula, candidates: 32, log_r: -2 * (x1^2 + x2^2 - 1)^2 + x1",
                          SMALL_ENSEMBLE);
    check_posterior(integrate_posterior_moments(compute_ring_log_r), sampler_bias, 1e-5);
}

static void test_bias_decreases_with_candidate_count()
{
    run_guided_simulation(TWO_MODES "process: vp\n", "type: inpaint, mask: [0, 1], " OBSERVED_POINT,
                          "particles: 6000, steps: 30, sweep: {guide.candidates: [1, 8]}");
    const double expected = integrate_posterior_moments(compute_line_log_r).mean[0];
    dataset mean = read_dataset("s/mean");
    CHECK(fabs(mean.values[6] - expected) < fabs(mean.values[2] - expected) / 2);
    CHECK_NEAR(read_dataset("s/effective_sample_size").values[0], 1, 0);
}

/* An exact posterior sample is exchangeable with the ground truth. For N(0, 1) observed with unit
 * noise, the two have covariance 1/2, and each has mean squared distance 1 from the observation. */
static void test_held_out_examples_are_corrupted_and_stored()
{
    static const char *const guides[] = {"type: denoise, std: 1",
                                         "type: denoise, std: 1, candidates: 4"};
    for (size_t guide_index = 0; guide_index < 2; guide_index++) {
        run_guided_simulation("data: gaussian\nprocess: {type: ve, t_max: 2}\n",
                              guides[guide_index], "particles: 8000, steps: 40");
        dataset samples = read_dataset("s/samples");
        const double *truth = read_dataset("s/truth").values;
        const double *observed = read_dataset("s/observed").values;
        double product = 0;
        double noise_variance = 0;
        for (size_t i = 0; i < samples.count; i++) {
            product += samples.values[i] * truth[i] / (double)samples.count;
            noise_variance += pow(observed[i] - truth[i], 2) / (double)samples.count;
        }
        CHECK_NEAR(product, 0.5, 5 * sqrt(1.25 / (double)samples.count));
        CHECK_NEAR(noise_variance, 1, 5 * sqrt(2 / (double)samples.count));
        check_estimate("s/variance", 1, 1, sampler_bias);
    }
}

/* The rows' Gaussian has the means 10 and 2000, variances 2.5 and 25,000, and correlation 0.8. */
static void test_observations_are_in_original_units()
{
    write_text("table.csv", "a,b\n8,1900\n9,1800\n11,2200\n12,2100\n");
    const char *problem = "data: {type: file, path: table.csv}\nprocess: vp\nmodel: wiener\n";
    const double regression_slope = 0.8 * sqrt(2.5 / 25000);
    run_guided_simulation(
        problem,
        "type: inpaint, mask: [0, 1], candidates: 8, observed: {type: points, values: [[2200]]}",
        SMALL_ENSEMBLE);
    check_estimate("s/mean", 2, 10 + regression_slope * 200, sampler_bias);
    check_estimate("s/variance", 2, 2.5 * (1 - 0.64), sampler_bias);
    CHECK_NEAR(read_last_value("s/samples"), 2200, 1e-9);

    static const char *const noisy_guides[] = {"type: formula, log_r: -(x2 - 2200)^2 / 50000",
                                               "type: denoise, matrix: [[0, 2]], std: 316.227766, "
                                               "observed: {type: points, values: [[4400]]}"};
    for (size_t i = 0; i < 2; i++) {
        run_guided_simulation(problem, FORMAT("%s, candidates: 8", noisy_guides[i]),
                              SMALL_ENSEMBLE);
        check_estimate("s/mean", 2, 10 + regression_slope * 100, sampler_bias);
        check_estimate("s/mean", 3, 2100, 100 * sampler_bias);
    }
}

/* The classes are still separated at t_max, so the prior must also be conditioned on the label. */
static void test_label_guide_samples_its_class()
{
    const char *problem = TWO_MODES "process: {type: ve, t_max: 1}\n";
    const moments second_class = {{1.5, 1}, {0.36, 0.36}};
    run_guided_simulation(problem, "type: label, label: 1", "particles: 1e4, dynamics: ode");
    check_posterior(second_class, 0.003, 1e-9);
    run_guided_simulation(problem, "type: label, label: 1, classifier: exact", "particles: 1e4");
    check_posterior(second_class, 0.003, 1e-9);
    check_all_times("mean", 0.003);

    run_guided_simulation(problem, "type: label", "particles: 1e4, steps: 50");
    dataset labels = read_dataset("s/label");
    const double *samples = read_dataset("s/samples").values;
    double first_class_mean = 0;
    for (size_t i = 0; i < labels.count; i++) {
        CHECK(labels.values[i] == (double)(i % 2));
        first_class_mean += i % 2 ? 0 : 2 * samples[2 * i] / (double)labels.count;
    }
    CHECK_NEAR(first_class_mean, -1, 5 * 0.6 / sqrt(5000));
}

static void test_larger_guidance_scale_separates_classes()
{
    run_guided_simulation(TWO_MODES "process: vp\n", "type: label, label: 1",
                          "particles: 1e4, steps: 50, sweep: {guide.scale: [0, 1, 4]}");
    check_estimate("s/mean", 2, 2.0 / 3, sampler_bias);
    check_estimate("s/mean", 6, 1.5, sampler_bias);
    check_estimate("s/mean", 10, 1.65, sampler_bias); /* by 1000 plain Euler steps */

    run_guided_simulation(TWO_MODES "process: vp\n", "type: label, label: 0, method: paper",
                          "particles: 4000");
    CHECK(read_dataset("s/mean").values[2] < -0.9);
}

static void test_particle_result_is_independent_of_ensemble_size()
{
    const char *guide = "type: inpaint, mask: [1, 0], candidates: 5";
    run_guided_simulation(TWO_MODES "process: vp\n", guide, "particles: 8, steps: 20");
    dataset small_ensemble = read_dataset("s/samples");
    run_experiment(FORMAT(TWO_MODES "process: vp\nstages:\n  s: {do: simulate, guide: {%s}, "
                                    "particles: 1001, steps: 20}\n",
                          guide),
                   "--threads 3");
    dataset large_ensemble = read_dataset("s/samples");
    for (size_t i = 0; i < small_ensemble.count; i++)
        CHECK(small_ensemble.values[i] == large_ensemble.values[i]);
}

static void test_hole_masks_image_rectangle()
{
    enum { SIDE = 8 };
    run_guided_simulation(
        "data: {type: dead_leaves, side: 8, size: 40}\nprocess: vp\nmodel: empirical\n",
        "type: inpaint, hole: [1, 2, 3, 4]", "particles: 3, steps: 20");
    dataset samples = read_dataset("s/samples");
    const double *truth = read_dataset("s/truth").values;
    CHECK(samples.rank == 4);
    for (size_t i = 0; i < samples.count; i++) {
        size_t row = i / SIDE % SIDE;
        size_t column = i % SIDE;
        bool in_hole = row >= 1 && row < 4 && column >= 2 && column < 6;
        CHECK((fabs(samples.values[i] - truth[i]) < 1e-12) == !in_hole);
    }
}

static void test_unsupported_configurations_are_rejected()
{
    static const char *const cases[][2] = {
        {"guide: {type: denoise, std: 1}, dynamics: ode", "dynamics: sde"},
        {"guide: {type: denoise, std: 1}, direction: forward", "reverse run"},
        {"guide: {type: denoise, std: 1, ramp: true}", "method: paper"},
        {"guide: {type: denoise, std: 1, matrix: [[1, 2, 3]]}", "each of 2 numbers"},
        {"guide: {type: denoise, std: 1, matrix: [[0, 0]]}", "matrix (1 x 2) is all zero"},
        {"guide: {type: denoise, std: 1, observed: {type: points, values: [[1]]}}", "2 values"},
        {"guide: inpaint", "needs a `mask`"},
        {"guide: {type: inpaint, mask: [1, 0, 1]}", "3 values"},
        {"guide: {type: inpaint, mask: [0, 0]}", "0 of 2 coordinates observed"},
        {"guide: {type: inpaint, mask: [0, 1], candidates: 2}, record: {two_time_covariance: true}",
         "no single path"},
        {"guide: {type: formula, log_r: log(-1 - x1^2)}", "undefined"},
        {"guide: {type: label, label: 2}", "from 0 to 1"},
        {"guide: label, model: wiener", "conditioned on 0 classes, but the data has 2"},
    };
    for (size_t i = 0; i < sizeof cases / sizeof *cases; i++)
        check_rejected(
            FORMAT(TWO_MODES "process: vp\nstages:\n  s: {do: simulate, %s}\n", cases[i][0]),
            cases[i][1]);
}

SUITE(guides, TEST(test_denoising_starts_at_observation_noise_level),
      TEST(test_other_dynamics_fall_back_to_candidates),
      TEST(test_rank_deficient_matrix_is_supported),
      TEST(test_inpainting_fixes_observed_values_and_samples_posterior),
      TEST(test_formula_guide_multiplies_model_density),
      TEST(test_bias_decreases_with_candidate_count),
      TEST(test_held_out_examples_are_corrupted_and_stored),
      TEST(test_observations_are_in_original_units), TEST(test_label_guide_samples_its_class),
      TEST(test_larger_guidance_scale_separates_classes),
      TEST(test_particle_result_is_independent_of_ensemble_size),
      TEST(test_hole_masks_image_rectangle), TEST(test_unsupported_configurations_are_rejected))
