/* `method: posterior`, by the exact conditional and by SMC. */
#include "harness/files.h"
#include "harness/hdf5_reader.h"
#include "harness/result_assertions.h"
#include "harness/subprocess.h"

#include <math.h>
#include <string.h>

#define HIDDEN_MODEL "model: {type: perturbed, bias: 0}\n"
#define STANDARD_NORMAL "data: gaussian\n"
#define CORRELATED_PAIR "data: {type: gaussian, covariance: [[1, 0.8], [0.8, 1]]}\n"

/* The error of the cubature, which is largest at a discontinuity. */
static constexpr double cubature_error = 1e-4;

static const char *format_experiment(const char *problem, const char *guide, const char *keys)
{
    set_test_context("%s%s with %s", problem, guide, keys);
    return FORMAT("%sstages:\n  s: {do: simulate, guide: {%s}, %s}\n", problem, guide, keys);
}

static void run_guided_simulation(const char *problem, const char *guide, const char *keys)
{
    run_experiment(format_experiment(problem, guide, keys), "--threads 1");
}

typedef struct known_posterior {
    double mean, variance, log_evidence; /* of the first coordinate */
    /* A small sample may lack that mode, and then has no usable estimate of the variance. */
    bool has_rare_mode;
} known_posterior;

/* `bias` is in posterior standard deviations. */
static void check_posterior(known_posterior expected, double bias)
{
    const size_t index = read_dataset("s/mean").count / 2;
    check_estimate("s/mean", index, expected.mean, bias * sqrt(expected.variance));
    if (!expected.has_rare_mode || bias == 0)
        check_estimate("s/variance", index, expected.variance, 2 * bias * expected.variance);
    check_estimate("s/log_evidence", 0, expected.log_evidence, bias + cubature_error);
    CHECK(strcmp(read_attribute("s", "approximate"), "0") == 0);
    if (!has_dataset("s/mean_exact"))
        return;
    CHECK_NEAR(read_dataset("s/mean_exact").values[index], expected.mean, cubature_error);
    CHECK_NEAR(read_dataset("s/variance_exact").values[index], expected.variance, cubature_error);
    CHECK_NEAR(read_last_value("s/log_evidence_exact"), expected.log_evidence, cubature_error);
}

static void check_both_samplers(const char *problem, const char *guide, known_posterior expected)
{
    run_guided_simulation(problem, guide, "particles: 4000, steps: 4");
    CHECK(has_dataset("s/mean_exact") && !has_dataset("s/effective_sample_size"));
    check_posterior(expected, 0);
    run_guided_simulation(FORMAT("%s" HIDDEN_MODEL, problem), guide, "particles: 100, steps: 120");
    CHECK(has_dataset("s/guide_bias"));
    check_posterior(expected, 0.15); /* the pilot's tolerance, and 120 steps in a far tail */
}

static double compute_normal_density(double x)
{
    return exp(-x * x / 2) / sqrt(2 * M_PI);
}

static known_posterior truncate_standard_normal(double low, double high)
{
    const double mass = (erfc(low / M_SQRT2) - erfc(high / M_SQRT2)) / 2;
    const double mean = (compute_normal_density(low) - compute_normal_density(high)) / mass;
    const double edge_term =
        low * compute_normal_density(low) - high * compute_normal_density(high);
    return (known_posterior){mean, 1 + edge_term / mass - mean * mean, log(mass), false};
}

static void check_first_coordinate_exceeds(double low)
{
    const dataset samples = read_dataset("s/samples");
    for (size_t i = 0; i < samples.count; i += samples.shape[1])
        CHECK(samples.values[i] >= low);
}

static void test_hard_constraints_are_sampled()
{
    check_both_samplers(STANDARD_NORMAL, "type: formula, log_r: log(step(x1-3))",
                        truncate_standard_normal(3, 40));
    check_first_coordinate_exceeds(3);
    check_both_samplers(CORRELATED_PAIR, "type: formula, log_r: log(step(x1-0.5)*step(1.5-x1))",
                        truncate_standard_normal(0.5, 1.5));
    check_first_coordinate_exceeds(0.5);
}

static void test_infeasible_groups_are_rejected()
{
    run_guided_simulation(STANDARD_NORMAL, "type: formula, log_r: log(step(x1-3)), candidates: 1",
                          "particles: 300, steps: 20");
    check_first_coordinate_exceeds(3);
    CHECK(read_last_value("s/guide_bias") > 0.02); /* one candidate is biased, and reports it */
}

static void test_strong_tilt_shifts_gaussian()
{
    check_both_samplers(STANDARD_NORMAL, "type: formula, log_r: 10*x1",
                        (known_posterior){10, 1, 50, false});
}

static void test_narrow_modes_keep_their_weights()
{
    enum { NODE_COUNT = 6000 };
    const double spacing = 6.0 / NODE_COUNT;
    double sums[3] = {};
    for (int i = 0; i < NODE_COUNT; i++) {
        const double x = i * spacing - 3;
        for (int k = 0; k < 3; k++)
            sums[k] += pow(x, k) * compute_normal_density(x) * exp(x - pow(x * x - 4, 2) / 0.02);
    }
    const double mean = sums[1] / sums[0];
    check_both_samplers(
        STANDARD_NORMAL, "type: formula, log_r: -(x1^2-4)^2/0.02 + x1",
        (known_posterior){mean, sums[2] / sums[0] - mean * mean, log(sums[0] * spacing), true});
}

static void test_observation_selects_rare_component()
{
    const double common = 0.99 * compute_normal_density(2.2 / 0.3) / 0.3;
    const double rare = 0.01 * compute_normal_density(1.8 / 0.3) / 0.3;
    const double mean = 2 * (rare - common) / (rare + common);
    const char *problem =
        "data: {type: mixture, means: [[-2, -2], [2, 2]], std: 0.3, weights: [0.99, 0.01]}\n";
    const char *guide = "type: inpaint, mask: [0, 1], observed: {type: points, values: [[0.2]]}";
    check_both_samplers(problem, guide,
                        (known_posterior){mean, 4.09 - mean * mean, log(rare + common), true});
}

/* The sum of six standard normals, over sqrt 6, is a standard normal u, and x1 has correlation
 * 1 / sqrt 6 with it. */
static void test_constraint_on_many_coordinates_is_sampled()
{
    const known_posterior u = truncate_standard_normal(4 / sqrt(6), 40);
    run_guided_simulation("data: {type: gaussian, mean: [0, 0, 0, 0, 0, 0]}\n",
                          "type: formula, log_r: log(step(x1+x2+x3+x4+x5+x6-4))",
                          "particles: 200, steps: 40");
    check_posterior(
        (known_posterior){u.mean / sqrt(6), (5 + u.variance) / 6, u.log_evidence, false}, 0.1);
}

static void test_finite_set_is_reweighted()
{
    run_guided_simulation(
        "data: {type: points, values: [[0, 0, 0, 0], [1, 1, 1, 1], [-1, 2, 2, 2]]}\n",
        "type: formula, log_r: log((1+x4)*step(x1+0.5))", "particles: 2000, steps: 4");
    check_posterior((known_posterior){2.0 / 3, 2.0 / 9, 0, false}, 0);
}

/* Two unit Gaussians at -1 and 1 in every coordinate, whose first and last coordinates' sum is seen
 * through noise of variance 2. Given the component, y has mean -2 or 2 and variance 4. */
static void test_mixture_posterior_is_exact_in_high_dimensions()
{
    enum { DIM = 200 };
    const char *means[2] = {"-1", "1"}, *row = "1";
    for (int i = 1; i < DIM; i++) {
        means[0] = FORMAT("%s, -1", means[0]);
        means[1] = FORMAT("%s, 1", means[1]);
        row = FORMAT("%s, %d", row, i + 1 == DIM);
    }
    run_guided_simulation(
        FORMAT("data: {type: mixture, std: 1, means: [[%s], [%s]]}\n", means[0], means[1]),
        FORMAT("type: denoise, std: %.17g, matrix: [[%s]], observed: {type: points, values: [[1]]}",
               M_SQRT2, row),
        "particles: 500, steps: 2, metrics: [mode_weights]");
    const double low = compute_normal_density(1.5) / 4, high = compute_normal_density(0.5) / 4;
    const double weight = high / (low + high);
    check_posterior(
        (known_posterior){weight - 0.25, 0.75 + weight * (1 - weight), log(low + high), false}, 0);
    check_estimate("s/mode_weights", 1, weight, 0);
}

/* 1024 equal rows with noise 32 are one measurement with noise 1. */
static void test_tall_matrix_has_the_evidence_of_all_rows()
{
    enum { ROW_COUNT = 1024 };
    const char *rows = "[1, 0]", *values = "1";
    for (int count = 1; count < ROW_COUNT; count *= 2) {
        rows = FORMAT("%s, %s", rows, rows);
        values = FORMAT("%s, %s", values, values);
    }
    run_guided_simulation(
        CORRELATED_PAIR,
        FORMAT("type: denoise, std: 32, matrix: [%s], observed: {type: points, values: [[%s]]}",
               rows, values),
        "particles: 500, steps: 2");
    const double log_evidence = -ROW_COUNT * log(32 * sqrt(2 * M_PI)) - M_LN2 / 2 - 0.25;
    check_posterior((known_posterior){0.5, 0.5, log_evidence, false}, 0);
}

static void test_missing_cells_are_imputed_row_by_row()
{
    enum { COUNT = 100 };
    write_text("rows.csv", "a,b\n1.5,\n,-2\n0.25,0.5\n");
    const double expected_means[3][2] = {{1.5, 1.2}, {-1.6, -2}, {0.25, 0.5}};
    const double expected_stds[3][2] = {{0, 0.6}, {0.6, 0}, {0, 0}};
    static const char *const models[] = {"", HIDDEN_MODEL};
    for (size_t m = 0; m < 2; m++) {
        run_guided_simulation(
            FORMAT(CORRELATED_PAIR "%s", models[m]),
            "type: inpaint, observed: {type: file, path: rows.csv, test_fraction: 0}",
            FORMAT("particles: %d, steps: 40", 3 * COUNT));
        const double *samples = read_dataset("s/samples").values;
        for (size_t cell = 0; cell < 6; cell++) {
            double mean = 0;
            for (size_t n = 0; n < COUNT; n++)
                mean += samples[6 * n + cell] / COUNT;
            CHECK_NEAR(mean, expected_means[cell / 2][cell % 2],
                       1e-6 + 5 * expected_stds[cell / 2][cell % 2] / sqrt(COUNT));
        }
    }
}

static void test_row_of_empty_cells_is_imputed()
{
    enum { COUNT = 200 };
    static const char *const tables[] = {"a,b\n,\n\n1.5,2\n,\n", ",\n1.5,2\n,\n\n"};
    for (size_t i = 0; i < 2; i++) {
        write_text("rows.csv", tables[i]);
        run_guided_simulation(
            CORRELATED_PAIR,
            "type: inpaint, observed: {type: file, path: rows.csv, test_fraction: 0}",
            FORMAT("particles: %d, steps: 4", 3 * COUNT));
        const double *samples = read_dataset("s/samples").values;
        for (size_t row = 0; row < 3; row++) {
            double mean_square = 0;
            for (size_t n = 0; n < COUNT; n++)
                mean_square += pow(samples[6 * n + 2 * row + 1], 2) / COUNT;
            CHECK_NEAR(mean_square, row == 1 ? 4 : 1, row == 1 ? 1e-6 : 5 * sqrt(2.0 / COUNT));
        }
    }
}

/* The observation lies between two distant modes, so the weights 0.9 and 0.1 are the prior's. */
static void test_default_pilot_keeps_weights_of_distant_modes()
{
    enum { COUNT = 200 };
    run_guided_simulation("data: {type: mixture, std: 1, weights: [0.45, 0.05, 0.5],\n"
                          "       means: [[50, 1], [-50, -1], [0, 50]]}\n" HIDDEN_MODEL,
                          "type: denoise, std: 0.25, matrix: [[0, 1]],"
                          " observed: {type: points, values: [0]}",
                          FORMAT("particles: %d", COUNT));
    const double *samples = read_dataset("s/samples").values;
    double fraction = 0;
    for (size_t n = 0; n < COUNT; n++)
        fraction += (samples[2 * n] > 25) / (double)COUNT;
    CHECK_NEAR(fraction, 0.9, 4 * sqrt(0.9 * 0.1 / COUNT));
}

static void test_pilot_result_is_independent_of_thread_count()
{
    const char *yaml =
        format_experiment(CORRELATED_PAIR HIDDEN_MODEL, "type: formula, log_r: log(step(x1-1))",
                          "particles: 40, steps: 10");
    run_experiment(yaml, "--threads 1");
    CHECK(run_program("run test.yaml -o threaded.h5 --threads 3").status == 0);
    check_same_results("test.h5", "threaded.h5");
}

static void test_impossible_posteriors_fail()
{
    check_rejected(format_experiment(STANDARD_NORMAL, "type: formula, log_r: x1^2", "steps: 4"),
                   "is infinite");
    const process_result run = try_experiment(
        format_experiment("data: {type: gaussian, mean: [0, 0, 0, 0]}\n",
                          "type: formula, log_r: log(step(x1-5)*step(x2-5)*step(x3-5)*step(x4-5))",
                          "steps: 2"),
        "");
    CHECK(run.status == 1);
    CHECK_CONTAINS(run.stderr_text, "approximate `method`");
}

SUITE(posterior_sampling, TEST(test_hard_constraints_are_sampled),
      TEST(test_infeasible_groups_are_rejected), TEST(test_strong_tilt_shifts_gaussian),
      TEST(test_narrow_modes_keep_their_weights), TEST(test_observation_selects_rare_component),
      TEST(test_constraint_on_many_coordinates_is_sampled), TEST(test_finite_set_is_reweighted),
      TEST(test_mixture_posterior_is_exact_in_high_dimensions),
      TEST(test_tall_matrix_has_the_evidence_of_all_rows),
      TEST(test_missing_cells_are_imputed_row_by_row), TEST(test_row_of_empty_cells_is_imputed),
      TEST(test_default_pilot_keeps_weights_of_distant_modes),
      TEST(test_pilot_result_is_independent_of_thread_count), TEST(test_impossible_posteriors_fail))
