/* The published guidance methods, against their closed forms on Gaussian data. Those hold for small
 * steps from an infinite noise level. */
#include "harness/files.h"
#include "harness/hdf5_reader.h"
#include "harness/result_assertions.h"
#include "harness/subprocess.h"

#include <math.h>
#include <string.h>

#define WIDE_PROCESS "process: {type: ve, schedule: edm, t_max: 1000}\n"
#define NOISY_ONE "type: denoise, std: 1, observed: {type: points, values: [[1]]}"
/* The conditional model is N(1, 1), and the baseline N(0, 2). */
#define TWO_GAUSSIANS "data: {type: mixture, means: [1, -1], std: 1}\n" WIDE_PROCESS
#define AUTOGUIDANCE "type: label, label: 0, baseline: wiener"

typedef struct known_result {
    const char *guide_keys, *stage_keys;
    double mean, variance;
    double bias; /* from the step size */
} known_result;

static void check_known_results(const char *problem, const char *guide, const known_result *results,
                                size_t count)
{
    for (const known_result *result = results; result < results + count; result++) {
        set_test_context("%s with %s", result->guide_keys, result->stage_keys);
        run_experiment(
            FORMAT("%sstages:\n  s: {do: simulate, record: {bias: false}, guide: {%s, %s}, %s}\n",
                   problem, guide, result->guide_keys, result->stage_keys),
            "--threads 1");
        const size_t last = read_dataset("s/mean").count - 1;
        check_estimate("s/mean", last, result->mean, result->bias);
        check_estimate("s/variance", last, result->variance, result->bias);
        const bool is_exact = strstr(result->guide_keys, "feynman_kac");
        CHECK(strcmp(read_attribute("s", "approximate"), is_exact ? "0" : "1") == 0);
    }
}

#define SDE "particles: 1e4, steps: 200"
#define ODE SDE ", dynamics: ode"

static void test_gaussian_approximations_have_known_moments()
{
    const known_result results[] = {
        {"method: dps", SDE, 1 - 1 / M_E, (1 - exp(-2)) / 2, 0.005},
        {"method: dps", ODE, 0.724778, 1 / M_E, 0.005},
        {"method: pigdm", SDE, 0.5, 0.5, 0.005},
        {"method: pigdm", ODE, 0.5, 0.5, 0.005},
        {"method: mmps", SDE, 0.5, 0.5, 0.005},
        {"method: mmps", ODE, 0.5, 0.5, 0.005},
        {"method: daps", "particles: 5000, steps: 400", 2.0 / 3, 2.0 / 3, 0.02},
    };
    check_known_results("data: gaussian\n" WIDE_PROCESS, NOISY_ONE, results,
                        sizeof results / sizeof *results);
}

static void test_formula_guide_has_the_same_approximations()
{
    const known_result results[] = {
        {"method: dps", SDE, 1 - 1 / M_E, (1 - exp(-2)) / 2, 0.005},
        {"method: daps", "particles: 500, steps: 100", 2.0 / 3, 2.0 / 3, 0.05},
    };
    check_known_results("data: gaussian\n" WIDE_PROCESS, "type: formula, log_r: -(x1-1)^2/2",
                        results, 2);
}

/* The truth is N(0.9, 0.19). */
static void test_inpainting_methods_have_known_moments()
{
    const double rho = 0.9;
    const known_result results[] = {
        {"method: repaint, resamplings: 1", SDE, (1 - sqrt(1 - rho * rho)) / rho,
         (1 - rho * rho) * atanh(rho) / rho, 0.02},
        {"method: repaint, resamplings: 10", "particles: 2000, steps: 500", 0.8801, 0.1983, 0.02},
        {"method: mmps", SDE, rho, 1 - rho * rho, 0.005},
    };
    check_known_results("data: {type: gaussian, covariance: [[1, 0.9], [0.9, 1]]}\n" WIDE_PROCESS,
                        "type: inpaint, mask: [1, 0], observed: {type: points, values: [[1]]}",
                        results, 3);
}

/* In one dimension the gradient of the residual's norm is the denoiser's slope, up to sign. One
 * step from level 1 has the slope 1/2, and every residual is positive. */
static void test_dps_step_size_scales_the_norm_gradient()
{
    const known_result result = {"method: dps, step_size: 3", "particles: 1e4, grid: [1, 0]", 1.5,
                                 0.5, 0};
    check_known_results("data: gaussian\n" WIDE_PROCESS,
                        "type: denoise, std: 1, observed: {type: points, values: [[100]]}", &result,
                        1);
}

static void test_guidance_scale_has_known_moments()
{
    const known_result results[] = {
        {"scale: 2", ODE, 1.623225, 0.5, 0.01},
        {"scale: 2", SDE, 1.5, 0.583333, 0.01},
        {"scale: 3", ODE, 2, 0.25, 0.01},
        {"scale: 3 + 0 * level * t", SDE, 1.75, 0.3875, 0.01},
        {"scale: 2, method: feynman_kac", "particles: 1000, steps: 60", 4.0 / 3, 2.0 / 3, 0.03},
        {"scale: 3, method: feynman_kac", "particles: 1000, steps: 60", 1.5, 0.5, 0.03},
    };
    check_known_results(TWO_GAUSSIANS, AUTOGUIDANCE, results, sizeof results / sizeof *results);
    CHECK(!has_dataset("s/mean_exact"));
}

static void test_interval_limits_the_guidance()
{
    static const char *const keys[] = {"scale: 3, interval: [0.5, 2]",
                                       "scale: 1 + 2 * step(level - 0.5) * step(2 - level)"};
    for (size_t i = 0; i < 2; i++) {
        run_experiment(FORMAT(TWO_GAUSSIANS "stages:\n  s: {do: simulate, guide: {" AUTOGUIDANCE
                                            ", %s}, " ODE "}\n",
                              keys[i]),
                       "");
        check_estimate("s/variance", 1, 4.0 / 9, 0.01); /* the edges lie between grid times */
    }
}

static void test_labels_are_names_or_present_indices()
{
    const char *experiment =
        "data: {type: file, path: rows.csv, labels: kind, test_fraction: 0}\nmodel: empirical\n"
        "stages:\n  s: {do: simulate, particles: 4, steps: 20, guide: %s}\n";
    const int prefix_length = (int)(strstr(experiment, "%s") - experiment);
    write_text("rows.csv", "x,kind\n-3,1\n-2,1\n2,2\n3,2\n");
    run_experiment(FORMAT("%.*slabel}\n", prefix_length, experiment), "");
    for (size_t i = 0; i < 4; i++) {
        CHECK(read_dataset("s/label").values[i] == (double)(1 + i % 2));
        CHECK((read_dataset("s/samples").values[i] > 0) == i % 2);
    }
    write_text("rows.csv", "x,kind\n-3,cat\n-2,cat\n2,dog\n3,dog\n");
    run_experiment(FORMAT("%.*s{type: label, label: dog}}\n", prefix_length, experiment), "");
    CHECK(read_last_value("s/label") == 1 && read_last_value("s/samples") > 0);
    const process_result run =
        try_experiment(FORMAT("%.*s{type: label, label: dig}}\n", prefix_length, experiment), "");
    CHECK_CONTAINS(run.stderr_text, "\"dog\"");
}

static void test_unsupported_methods_are_rejected()
{
    static const char *const cases[][2] = {
        {NOISY_ONE ", method: feynman_kac", "the guide `label`"},
        {NOISY_ONE ", method: mmps, step_size: 1", "`method: dps`"},
        {NOISY_ONE ", resamplings: 2", "`method: repaint`"},
        {"type: formula, log_r: x1, method: pigdm", "linear measurement"},
        {"type: formula, log_r: x1, method: repaint", "linear measurement"},
        {"type: label, method: dps", "does not apply"},
        {"type: label, scale: level, method: feynman_kac", "constant scale"},
        {"type: label, scale: x1", "may use level, t"},
        {"type: label, interval: [2, 1]", "low < high"},
        {"type: label, baseline: wiener, classifier: exact", "both set"},
    };
    for (size_t i = 0; i < sizeof cases / sizeof *cases; i++)
        check_rejected(
            FORMAT(TWO_GAUSSIANS "stages:\n  s: {do: simulate, guide: {%s}}\n", cases[i][0]),
            cases[i][1]);
}

SUITE(guidance_methods, TEST(test_gaussian_approximations_have_known_moments),
      TEST(test_formula_guide_has_the_same_approximations),
      TEST(test_inpainting_methods_have_known_moments),
      TEST(test_dps_step_size_scales_the_norm_gradient),
      TEST(test_guidance_scale_has_known_moments), TEST(test_interval_limits_the_guidance),
      TEST(test_labels_are_names_or_present_indices), TEST(test_unsupported_methods_are_rejected))
