#include "harness/hdf5_reader.h"
#include "harness/result_assertions.h"
#include "harness/subprocess.h"

/* The exact variances are (1, 4) + sigma^2 t, at the times 0, 1 and 3 and for sigma 1 and 2. */
static const char *format_experiment(const char *expectations)
{
    return FORMAT("data: {type: gaussian, mean: [0, 0], covariance: [[1, 0], [0, 4]]}\n"
                  "process: {type: ve, t_max: 3}\nstages:\n"
                  "  a: {do: simulate, direction: forward, particles: 8, steps: 3,\n"
                  "      record: {times: [0, 1, 3]}, sweep: {process.sigma: [1, 2]},\n"
                  "      expect: {%s}}\n",
                  expectations);
}

static void test_expected_values_match_axes_not_selected_by_at()
{
    run_experiment(
        format_experiment("mean_exact: {value: 0, within: 0}, variance_exact: [\n"
                          "{value: [1, 4], within: 1e-12, at: 0},\n"
                          "{value: [4, 7], within: 1e-12, at: {process.sigma: 1}},\n"
                          "{value: [7, 16], within: 1e-12, at: {dim: 1}},\n"
                          "{value: [[4, 7], [13, 16]], within: 1e-12},\n"
                          "{value: [1, 5, 13], within: 1e-12, at: {process.sigma: 2, dim: 0}},\n"
                          "{value: 8, within: 1e-12, at: {process.sigma: 2, time: 1, dim: 1}},\n"
                          "{at_least: 3.9, at_most: 16.1}]"),
        "");
    CHECK_CONTAINS(read_attribute("a", "expectations"),
                   "met: variance_exact at process.sigma=2, time=1, dim=1 is 8, expected 8");
}

static void test_failed_expectation_keeps_file_and_exits_with_3()
{
    process_result run =
        try_experiment(format_experiment("variance_exact: [{value: 7, within: 3.5}, "
                                         "{at_most: 20}, {at_least: 5}]"),
                       "");
    CHECK(run.status == UND_EXPECTATION_MISSED);
    CHECK_CONTAINS(run.stderr_text, "2 expectations were missed");
    const char *expected_failure =
        "variance_exact at process.sigma=2, time=3, dim=1 is 16, expected 7 within";
    CHECK_CONTAINS(read_attribute("a", "expectations"), FORMAT("missed: %s", expected_failure));
    CHECK_CONTAINS(run_program("show test.h5").stdout_text, expected_failure);
}

static void test_invalid_expectations_are_rejected_before_run()
{
    static const char *const cases[][2] = {
        {"varaince: {value: 1, within: 1}",
         "test.yaml:6:16: this stage has no output \"varaince\""},
        {"mean: 3", "an expectation for mean must be a map"},
        {"mean: {value: 3}", "`value` with `within`"},
        {"mean: {value: 3, within: 1, at: 0.9}", "no time 0.9; the nearest is 1"},
        {"mean: {value: 3, within: 1, at: {tim: 1}}", "did you mean \"time\""},
        {"mean: {value: 3, within: 1, at: {process.sigma: 3}}", "no process.sigma 3"},
        {"mean: {value: [1, 2, 3, 4, 5], within: 1}", "`value` has 5 values, but mean has 6"},
    };
    for (size_t i = 0; i < sizeof cases / sizeof *cases; i++)
        check_rejected(format_experiment(cases[i][0]), cases[i][1]);
}

SUITE(expectations, TEST(test_expected_values_match_axes_not_selected_by_at),
      TEST(test_failed_expectation_keeps_file_and_exits_with_3),
      TEST(test_invalid_expectations_are_rejected_before_run))
