#include "harness/experiment_snippets.h"
#include "harness/files.h"
#include "harness/hdf5_reader.h"
#include "harness/result_assertions.h"
#include "harness/subprocess.h"

#include <math.h>

/* The signal-to-noise ratio is 1 / t. */
#define BROWNIAN "process: {type: ve, schedule: brownian, sigma: 1, t_max: 100}\n"
#define ORNSTEIN_UHLENBECK                                                                         \
    "process: {type: linear, alpha: exp(-t), sigma: sqrt(1 - exp(-2 * t)), t_max: 8}\n"

static const char *format_experiment(const char *problem, const char *keys)
{
    return FORMAT("%sstages:\n  s: {do: evaluate, %s}\n", problem, keys);
}

static void run_evaluation(const char *problem, const char *keys)
{
    run_experiment(format_experiment(problem, keys), "");
}

/* Checks an estimate, and its exact value to the six decimals of `expected`. */
static void check_curve(const char *path, size_t index, double expected)
{
    check_estimate(path, index, expected, 1e-6);
    CHECK_NEAR(read_dataset(FORMAT("%s_exact", path)).values[index], expected, 1e-6);
}

static void test_fields_of_biased_model_match_closed_form()
{
    run_experiment(BROWNIAN_GAUSSIAN
                   "  s: {do: evaluate, times: [0, 3], start: {type: points, values: [[0], [5]]},\n"
                   "      model: {type: perturbed, bias: 0.1}, reference: exact}\n",
                   "");
    for (size_t i = 0; i < 4; i++) {
        const double t = i < 2 ? 0 : 3, x = i % 2 ? 5 : 0, score = (2 - x) / (1 + t);
        CHECK_NEAR(read_dataset("s/score").values[i], 1.1 * score, 1e-13);
        CHECK_NEAR(read_dataset("s/score_exact").values[i], score, 1e-13);
        CHECK_NEAR(read_dataset("s/denoised").values[i], x + 1.1 * t * score, 1e-13);
        CHECK_NEAR(read_dataset("s/divergence").values[i], -1.1 / (1 + t), 1e-13);
        CHECK_NEAR(read_dataset("s/log_density_exact").values[i],
                   (score * (x - 2) - log(2 * M_PI * (1 + t))) / 2, 1e-13);
    }
    CHECK(!has_dataset("s/log_density"));
    CHECK_NEAR(read_last_value("s/score_error"), 0.01 * (4 + 9) / 32, 1e-13);
    CHECK_NEAR(read_last_value("s/r_squared"), 0.99, 1e-13);
}

/* The columns have the means 10 and 0 and the standard deviations 2 and 0.5, and no correlation. */
static void test_fields_are_in_original_units()
{
    write_text("table.csv", "12,0.5\n12,-0.5\n8,0.5\n8,-0.5\n");
    run_evaluation("data: {type: file, path: table.csv}\nmodel: wiener\n" BROWNIAN,
                   "times: [1], start: {type: points, values: [[14, 1]]}");
    CHECK_NEAR(read_dataset("s/score").values[0], -4 / 8.0, 1e-12);
    CHECK_NEAR(read_dataset("s/score").values[1], -1 / 0.5, 1e-12);
    CHECK_NEAR(read_dataset("s/denoised").values[0], 12, 1e-12);
    CHECK_NEAR(read_last_value("s/divergence"), -1 / 8.0 - 1 / 0.5, 1e-12);
    CHECK_NEAR(read_last_value("s/log_density"), -2 - log(4 * M_PI), 1e-12);
}

static void test_probes_estimate_divergence()
{
    run_evaluation("data: {type: gaussian, covariance: [[1, 0.8], [0.8, 1]]}\n",
                   "times: [0], probes: 400, start: {type: points, values: [[1, 2]]}");
    check_curve("s/divergence", 0, -2 / 0.36);
    CHECK_NEAR(read_last_value("s/divergence_se"), 1.6 / 0.36 / 20, 0.01);
}

/* The entropy is ln 2 minus the mutual information, and the agreement is 1 - mmse / 2. */
static void test_curves_of_two_points_match_known_values()
{
    run_evaluation("data: {type: mixture, means: [-1, 1], std: 0}\n" BROWNIAN,
                   "times: [4, 1, 0.25], examples: 40000");
    check_curve("s/mmse", 1, 0.449600);
    check_curve("s/fisher_information", 1, 0.550400);
    check_curve("s/posterior_entropy", 1, M_LN2 - 0.336831);
    static const double agreements[] = {0.602027, 0.775200, 0.965701};
    for (size_t i = 0; i < 3; i++)
        check_curve("s/class_agreement", i, agreements[i]);
}

static void test_curves_match_exact_values_at_default_times()
{
    static const char *const problems[] = {
        "data: {type: gaussian, mean: [3, 0], covariance: [[4, 1.8], [1.8, 1]]}\nprocess: flow\n",
        "data: {type: mixture, means: [-2, 0, 3], std: [1, 0.2, 0.5], weights: [1, 2, 3]}\n",
        "data: {type: mixture, means: [[0, 1, 0], [2, 0, 1]], std: 0.7}\nprocess: gaussian\n",
    };
    static const char *const paths[] = {"s/mmse", "s/fisher_information", "s/class_agreement",
                                        "s/posterior_entropy"};
    for (size_t problem = 0; problem < 3; problem++) {
        run_evaluation(problems[problem], "examples: 10000");
        for (size_t k = 0; k < (problem ? 4 : 2); k++) {
            set_test_context("%s%s", problems[problem], paths[k]);
            const dataset exact = read_dataset(FORMAT("%s_exact", paths[k]));
            for (size_t i = 0; i < exact.count; i++)
                check_estimate(paths[k], i, exact.values[i], 1e-9);
        }
    }
}

/* One drawn set of 1000 examples gives f = entropy / 64 within 0.001 of its population value. */
static void test_collapse_of_gaussian_examples_matches_known_values()
{
    run_evaluation(
        "data: {type: gaussian, dim: 64, size: 1000}\nmodel: empirical\n" ORNSTEIN_UHLENBECK,
        "times: [0.05, 0.819542, 1.5], examples: 1024");
    CHECK_NEAR(read_last_value("s/collapse_time"), 0.819542, 1e-6);
    check_estimate("s/posterior_entropy", 0, 0, 1e-9);
    check_estimate("s/posterior_entropy", 1, 64 * 0.0203, 64 * 0.001);
    check_estimate("s/posterior_entropy", 2, 64 * 0.0824, 64 * 0.001);
}

static void test_results_are_independent_of_thread_count()
{
    const char *yaml = UNEVEN_MIXTURE "  s: {do: evaluate, times: 3, reference: wiener}\n";
    run_experiment(yaml, "--threads 1");
    CHECK(rename(get_test_path("test.h5"), get_test_path("serial.h5")) == 0);
    run_experiment(yaml, "--threads 3");
    check_same_results("test.h5", "serial.h5");
}

static void test_invalid_settings_are_rejected()
{
    static const char *const cases[][2] = {
        {"times: [0]", "times contains t = 0, where the score of `model` is infinite"},
        {"times: [2]", "the process ends at t_max = 1"},
        {"times: 0.5", "times = 0.5 must be a list such as [0.5]"},
        {"times: [1.5], process: gaussian", "a chain's times must be integers"},
        {"start: {type: points, values: [[1, 2]]}", "start has dimension 2"},
        {"probes: 4", "probes = 4 is used only with `start`"},
        {"reference: mlp", "reference 'mlp' has no score or is untrained"},
    };
    for (size_t i = 0; i < sizeof cases / sizeof *cases; i++)
        check_rejected(
            format_experiment("data: {type: points, values: [[-1], [1]]}\n", cases[i][0]),
            cases[i][1]);
}

SUITE(evaluate, TEST(test_fields_of_biased_model_match_closed_form),
      TEST(test_fields_are_in_original_units), TEST(test_probes_estimate_divergence),
      TEST(test_curves_of_two_points_match_known_values),
      TEST(test_curves_match_exact_values_at_default_times),
      TEST(test_collapse_of_gaussian_examples_matches_known_values),
      TEST(test_results_are_independent_of_thread_count), TEST(test_invalid_settings_are_rejected))
