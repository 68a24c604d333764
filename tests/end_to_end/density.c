/* The density stage, against closed forms and against particles. */
#include "harness/files.h"
#include "harness/hdf5_reader.h"
#include "harness/result_assertions.h"
#include "harness/subprocess.h"

#include <gsl/gsl_cdf.h>
#include <gsl/gsl_randist.h>
#include <math.h>

#define BROWNIAN_EXAMPLE                                                                           \
    "data: {type: gaussian, mean: [2], std: 1}\n"                                                  \
    "process: {type: ve, schedule: brownian, sigma: 1, t_max: 3}\n"
#define CORRELATED_MIXTURE                                                                         \
    "data: {type: mixture, means: [[-2, 0], [1, 1]], weights: [0.7, 0.3],\n"                       \
    "       covariances: [[[0.3, 0.2], [0.2, 0.3]], [[0.1, 0], [0, 0.5]]]}\n"

static double compute_max_difference(const char *path, const char *other_path)
{
    dataset a = read_dataset(path);
    dataset b = read_dataset(other_path);
    CHECK(a.count == b.count);
    double max_difference = 0;
    for (size_t i = 0; i < a.count; i++)
        max_difference =
            fmax(max_difference, fabs(a.values[i] - b.values[i])); /* fmax ignores NaN */
    return max_difference;
}

/* Checks the density at the last recorded time of a one-dimensional stage. */
static void check_gaussian(const char *stage, double mean, double variance, double tolerance)
{
    dataset x = read_dataset(FORMAT("%s/x1", stage));
    dataset p = read_dataset(FORMAT("%s/density", stage));
    double max_error = 0;
    for (size_t i = 0; i < x.count; i++)
        max_error = fmax(max_error, fabs(p.values[p.count - x.count + i] -
                                         gsl_ran_gaussian_pdf(x.values[i] - mean, sqrt(variance))));
    set_test_context("%s", stage);
    CHECK_NEAR(max_error, 0, tolerance);
}

static void test_brownian_score_and_current_match_closed_form()
{
    enum { CELL_COUNT = 401, INDEX_OF_X_4 = 220, TAIL_INDEX = 0 };
    run_experiment(BROWNIAN_EXAMPLE "stages: {a: {do: density, box: [-18.05, 22.05], cells: 401}}",
                   "");
    CHECK_NEAR(read_dataset("a/time").values[0], 3, 0); /* in reverse, the default */
    CHECK_NEAR(read_dataset("a/x1").values[INDEX_OF_X_4], 4, 1e-14);
    double density = read_dataset("a/density").values[INDEX_OF_X_4];
    CHECK_NEAR(read_dataset("a/score").values[INDEX_OF_X_4], -0.5, 1e-12); /* rounding */
    CHECK_NEAR(read_dataset("a/current").values[INDEX_OF_X_4] / density, 0.25, 1e-12);
    CHECK_NEAR(read_dataset("a/velocity").values[INDEX_OF_X_4], 0.25, 1e-12);
    CHECK(isnan(read_dataset("a/score").values[CELL_COUNT + TAIL_INDEX]));
    CHECK_NEAR(read_dataset("a/score_exact").values[CELL_COUNT + TAIL_INDEX], 20, 1e-12);
    check_gaussian("a", 2, 1, 1e-13);
}

static void test_particles_lattice_and_closed_form_agree()
{
    enum { BIN_COUNT = 24, CELLS_PER_BIN = 5, CELL_COUNT = BIN_COUNT * CELLS_PER_BIN };
    run_experiment(CORRELATED_MIXTURE
                   "process: vp\nstages:\n"
                   "  grid: {do: density, direction: forward, box: [-6, 6], cells: 120,\n"
                   "         record: {times: [0.2]}}\n"
                   "  cloud: {do: simulate, direction: forward, t_end: 0.2, steps: 2,\n"
                   "          particles: 1e5, record: {times: [0.2], samples: 0,\n"
                   "          marginals: {bins: 24, range: [-6, 6]}}}\n"
                   "  ends: {do: density, process: flow, cells: 80, record: {times: 3}}",
                   "");
    CHECK_NEAR(compute_max_difference("grid/density", "grid/density_exact"), 0,
               1e-13); /* rounding */
    CHECK_NEAR(compute_max_difference("ends/density", "ends/density_exact"), 0, 1e-13);
    CHECK_NEAR(compute_max_difference("ends/current", "ends/current_exact"), 0, 1e-12);
    /* Wherever it is defined, the score is accurate to three decimals. */
    CHECK_NEAR(compute_max_difference("ends/score", "ends/score_exact"), 0, 1e-3);

    dataset p = read_dataset("grid/density");
    for (size_t bin = 0; bin < BIN_COUNT; bin++) {
        double sum = 0;
        for (size_t node = 0; node < CELLS_PER_BIN * CELL_COUNT; node++)
            sum += p.values[bin * CELLS_PER_BIN * CELL_COUNT + node];
        /* The midpoint rule's error, and a bin that no particle reached. */
        check_estimate("cloud/marginals", bin, sum * 12 / CELL_COUNT / CELLS_PER_BIN, 3e-4);
    }
}

static void test_noiseless_flows_shift_and_stretch_density()
{
    run_experiment(
        "data: {type: gaussian, mean: [2], std: 1}\nstages:\n"
        "  shift: {do: density, direction: forward,\n"
        "          process: &shift {type: formula, drift: 1.5, diffusion: 0, t_max: 3}}\n"
        "  stretch: {do: density, direction: forward, process: &stretch {type: formula,\n"
        "            drift: (x1 - 2)/(2*(1 + t)), diffusion: 0, t_max: 3}}\n"
        "  a: {do: simulate, direction: forward, process: *shift, particles: 1e4}\n"
        "  b: {do: simulate, direction: forward, process: *stretch, particles: 1e4}",
        "");
    check_gaussian("shift", 6.5, 1, 1e-8); /* some hundreds of steps, each within 1e-10 */
    check_gaussian("stretch", 2, 4, 1e-8);
    CHECK_NEAR(read_last_value("shift/velocity"), 1.5, 0);
    check_estimate("a/mean", 1, 6.5, 0);
    check_estimate("b/variance", 1, 4, 0);
}

static void test_time_stepping_of_linear_drift_matches_exact_solution()
{
    run_experiment("data: {type: mixture, means: [[-1, 0], [1, 1]], std: 0.6}\nstages:\n"
                   "  exact: {do: density, process: {type: vp, beta_min: 0.2, beta_max: 2},\n"
                   "          box: [-7, 7], cells: 40}\n"
                   "  steps: {do: density, box: [-7, 7], cells: 40, process: {type: formula,\n"
                   "          drift: ['-(0.1 + 0.9*t)*x1', '-(0.1 + 0.9*t)*x2'],\n"
                   "          diffusion: sqrt(0.2 + 1.8*t)}}",
                   "");
    CHECK_NEAR(compute_max_difference("steps/density", "exact/density_exact"), 0,
               1e-9); /* 10 steps */
    CHECK_NEAR(compute_max_difference("steps/current", "exact/current_exact"), 0, 1e-8);
}

static void test_point_mass_converges_to_boltzmann_density()
{
    run_experiment("data: {type: points, values: [[0.5]]}\n"
                   "process: {type: formula, drift: x1 - x1^3, diffusion: sqrt(2), t_max: 30}\n"
                   "stages: {a: {do: density, record: {times: [30]}}}",
                   "");
    dataset x = read_dataset("a/x1");
    dataset score = read_dataset("a/score");
    dataset current = read_dataset("a/current");
    for (size_t i = 0; i < x.count; i++) {
        if (fabs(x.values[i]) < 2) /* the slowest mode has decayed to 1e-10 */
            CHECK_NEAR(score.values[i], x.values[i] - pow(x.values[i], 3), 1e-5);
        CHECK_NEAR(current.values[i], 0, 1e-6);
    }
}

static void test_biased_score_or_prior_gives_sampler_density()
{
    run_experiment(BROWNIAN_EXAMPLE "stages:\n"
                                    "  score: {do: density, tolerance: 1e-10,\n"
                                    "          model: {type: perturbed, base: exact, bias: 0.1}}\n"
                                    "  prior: {do: density, prior: standard}",
                   "");
    check_gaussian("score", 2, (1 + 0.2 * pow(4, -1.2)) / 1.2, 1e-8); /* as for the flows */
    check_gaussian("prior", 1.5, 0.9375, 1e-8);
}

static double compute_smoothed_indicator(double x, double lower, double sigma)
{
    return gsl_cdf_gaussian_P(x - lower, sigma) - gsl_cdf_gaussian_P(x - lower - 2, sigma);
}

static void test_checkerboard_convolution_is_exact()
{
    enum { CELL_COUNT = 48 };
    run_experiment("data: checkerboard\nprocess: {type: ve, sigma: 0.3}\n"
                   "stages: {a: {do: density, direction: forward, box: [-6, 6], cells: 48}}",
                   "");
    const double *x = read_dataset("a/x1").values;
    const double *p = read_dataset("a/density").values;
    double max_error = 0;
    for (size_t node = 0; node < CELL_COUNT * CELL_COUNT; node++) {
        double exact = 0;
        for (int i = 0; i < 4; i++)
            for (int j = i % 2; j < 4; j += 2)
                exact += compute_smoothed_indicator(x[node / CELL_COUNT], 2 * i - 4, 0.3) *
                         compute_smoothed_indicator(x[node % CELL_COUNT], 2 * j - 4, 0.3) / 32;
        max_error = fmax(max_error, fabs(p[CELL_COUNT * CELL_COUNT + node] - exact));
        CHECK(p[node] == 0 || fabs(p[node] - 1.0 / 32) < 1e-16);
    }
    CHECK_NEAR(max_error, 0, 1e-13); /* rounding */
}

static void test_table_density_is_in_original_units()
{
    write_text("rows.csv", "height\n100\n300\n");
    run_experiment("data: {type: file, path: rows.csv}\nprocess: {type: ve, sigma: 0.5}\n"
                   "stages: {a: {do: density, direction: forward}}",
                   "");
    dataset x = read_dataset("a/x1");
    const double *p = read_dataset("a/density").values;
    const double *current = read_dataset("a/current").values;
    const double sigma = 50; /* half the standard deviation of the rows */
    double histogram_mass = 0;
    for (size_t i = 0; i < x.count; i++) {
        double first_density = gsl_ran_gaussian_pdf(x.values[i] - 100, sigma) / 2;
        double second_density = gsl_ran_gaussian_pdf(x.values[i] - 300, sigma) / 2;
        CHECK_NEAR(p[x.count + i], first_density + second_density, 1e-15); /* rounding */
        CHECK_NEAR(current[x.count + i],
                   (first_density * (x.values[i] - 100) + second_density * (x.values[i] - 300)) / 2,
                   1e-12);
        histogram_mass += p[i] * (x.values[1] - x.values[0]);
    }
    CHECK_NEAR(histogram_mass, 1, 1e-12);
    CHECK(isnan(current[0]));
}

static void test_three_dimensional_result_is_independent_of_thread_count()
{
    const char *yaml = "data: {type: gaussian, mean: [0, 1, 2], std: [1, 0.8, 0.9]}\nstages:\n"
                       "  a: {do: density, process: {type: ve, sigma: 0.5}, cells: 20}\n"
                       "  b: {do: density, cells: 20, tolerance: 1e-6, record: {times: [0.1]},\n"
                       "      process: {type: formula, drift: [-x2, x1, -x3], t_max: 3}}";
    run_experiment(yaml, "--threads 1");
    CHECK_NEAR(compute_max_difference("a/density", "a/density_exact"), 0, 1e-14); /* rounding */
    CHECK(run_program("run test.yaml -o other.h5 --threads 3").status == 0);
    check_same_results("test.h5", "other.h5");
}

static void check_run_fails(const char *keys, const char *expected_hint)
{
    process_result result =
        try_experiment(FORMAT(BROWNIAN_EXAMPLE "stages: {a: {do: density, %s}}", keys), "");
    CHECK(result.status == 1);
    CHECK_CONTAINS(result.stderr_text, expected_hint);
}

static void test_unsupported_configurations_report_hint()
{
    static const char *const cases[][2] = {
        {"data: {type: gaussian, dim: 4}", "at most 3 dimensions"},
        {"record: {times: [4]}", "outside the process"},
        {"box: [[0, 1], [0, 1]]", "for each of the 1 coordinates"},
        {"cells: 10.5", "integers; got 10.5"},
        {"process: flow, prior: standard", "infinite diffusion coefficient at t_max = 1"},
        {"data: moons, process: ve", "record times closer together"},
        {"process: {type: formula, drift: x1^3}", "drift produced a non-finite state"},
        {"data: checkerboard, process: {type: formula, diffusion: 0}", "add diffusion"},
    };
    for (size_t i = 0; i < sizeof cases / sizeof *cases; i++)
        check_rejected(FORMAT(BROWNIAN_EXAMPLE "stages: {a: {do: density, %s}}", cases[i][0]),
                       cases[i][1]);
    check_run_fails("box: [-4, 8]", "widen `box`");
    check_run_fails("cells: 10", "increase `cells` along x1");
}

SUITE(density, TEST(test_brownian_score_and_current_match_closed_form),
      TEST(test_particles_lattice_and_closed_form_agree),
      TEST(test_noiseless_flows_shift_and_stretch_density),
      TEST(test_time_stepping_of_linear_drift_matches_exact_solution),
      TEST(test_point_mass_converges_to_boltzmann_density),
      TEST(test_biased_score_or_prior_gives_sampler_density),
      TEST(test_checkerboard_convolution_is_exact), TEST(test_table_density_is_in_original_units),
      TEST(test_three_dimensional_result_is_independent_of_thread_count),
      TEST(test_unsupported_configurations_report_hint))
