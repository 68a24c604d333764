/* `show` and `report`, on new result files and on a format 1 fixture. */
#include "harness/files.h"
#include "harness/hdf5_reader.h"
#include "harness/result_assertions.h"
#include "harness/subprocess.h"

#include <string.h>

#define FORMAT_1_PATH TEST_SOURCE_ROOT "/tests/formats/version-1/expectations.h5"

static const char small_experiment[] = "data: {type: gaussian, mean: [2], std: 1}\n"
                                       "stages: {a: {do: simulate, steps: 5, particles: 100}}\n"
                                       "process: vp\n";

static void check_figures(const char *result_path, const char *const *names)
{
    process_result report_run =
        run_program(FORMAT("report %s -o page.html --figures figures", result_path));
    set_test_context("%s", report_run.stderr_text);
    CHECK(report_run.status == 0);
    for (; *names; names++) {
        set_test_context("%s", *names);
        const char *svg = read_text(FORMAT("figures/%s", *names));
        CHECK(strstr(svg, "id=\"gnuplot_plot_1") && strstr(svg, "</svg>"));
    }
}

static void test_show_prints_same_summary_as_run()
{
    const char *run_output = run_experiment(small_experiment, "").stdout_text;
    CHECK_CONTAINS(run_output, " ± ");
    CHECK(strcmp(run_program("show test.h5").stdout_text, run_output) == 0);
    CHECK(strcmp(run_program("show test.h5 --as-written").stdout_text, small_experiment) == 0);
}

static void test_shown_experiment_reproduces_results()
{
    run_experiment(small_experiment, "--set stages.a.steps=7");
    write_text("again.yaml", run_program("show test.h5 --experiment").stdout_text);
    CHECK(run_program("run again.yaml").status == 0);
    check_same_results("test.h5", "again.h5");
}

static void test_format_1_file_is_readable()
{
    process_result show_run = run_program("show " FORMAT_1_PATH);
    CHECK(show_run.status == 0);
    CHECK_CONTAINS(show_run.stdout_text, "1.996 ± 0.032");
    CHECK_CONTAINS(show_run.stdout_text, "met    variance");
    check_figures(FORMAT_1_PATH,
                  (const char *const[]){"noising-trajectories.svg", "noising-marginals.svg",
                                        "noising-quadratic-variation.svg", "learning-loss.svg",
                                        "sampling-samples.svg", "sampling-sweep.svg", nullptr});
    const char *page = read_text("page.html");
    CHECK(!strstr(page, "<script") && !strstr(page, "http:") && !strstr(page, "https:"));
    CHECK_CONTAINS(read_text("figures/noising-marginals.svg"), ">x1 (data units)<");
}

static void test_report_overwrites_only_earlier_report()
{
    run_experiment(small_experiment, "");
    write_text("test.html", "my notes");
    CHECK_CONTAINS(run_program("report test.h5").stderr_text, "is now test.1.html");
    CHECK(strcmp(read_text("test.1.html"), "my notes") == 0);
    CHECK(!strstr(run_program("report test.h5").stderr_text, "is now"));
    CHECK(run_program("report test.h5 -o ./test.h5").status == UND_BAD_INPUT);
    CHECK(has_dataset("a/mean"));
}

static void test_report_has_tables_without_gnuplot()
{
    process_result report_run = run_tool(
        "env", "PATH=. " TEST_BUILD_ROOT "/.libs/undiffuse report " FORMAT_1_PATH " -o page.html");
    CHECK(report_run.status == 0);
    CHECK_CONTAINS(report_run.stderr_text, "gnuplot is not installed");
    CHECK_CONTAINS(read_text("page.html"), "1.996 ± 0.032");
}

SUITE(show_and_report, TEST(test_show_prints_same_summary_as_run),
      TEST(test_shown_experiment_reproduces_results), TEST(test_format_1_file_is_readable),
      TEST(test_report_overwrites_only_earlier_report),
      TEST(test_report_has_tables_without_gnuplot))
