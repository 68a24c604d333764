/* Data from files and from earlier stages, through the whole program. */
#include "harness/files.h"
#include "harness/hdf5_reader.h"
#include "harness/result_assertions.h"
#include "harness/subprocess.h"

#include <math.h>
#include <unistd.h>

static const char table[] = "width;height\n1000,5;0,01\n3000;0,02\n2000;0,06\n";
static const double rows[][2] = {{1000.5, 0.01}, {3000, 0.02}, {2000, 0.06}};

static void test_empirical_model_returns_rows_in_original_units()
{
    write_text("table.csv", table);
    process_result run =
        run_experiment("data: {type: file, path: table.csv}\n"
                       "process: vp\n"
                       "model: empirical\n"
                       "stages: {s: {do: simulate, particles: 32, final_denoise: true}}\n",
                       "");
    CHECK_CONTAINS(run.stdout_text, "height");
    dataset samples = read_dataset("/s/samples");
    for (size_t n = 0; n < samples.shape[0]; n++) {
        double min_distance = INFINITY;
        for (size_t row = 0; row < 3; row++)
            min_distance = fmin(min_distance, hypot(samples.values[2 * n] / rows[row][0] - 1,
                                                    samples.values[2 * n + 1] / rows[row][1] - 1));
        CHECK_NEAR(min_distance, 0, 1e-12);
    }
}

static void test_initial_states_are_file_rows_in_order()
{
    const char *experiment = "data: {type: file, path: table.csv}\n"
                             "process: vp\n"
                             "stages:\n"
                             "  s: {do: simulate, direction: forward, record: {snapshots: 2},\n"
                             "      start: {type: file, path: start.csv}}\n";
    write_text("table.csv", table);
    write_text("start.csv", "height,width\n7,5\n7,6\n");
    check_rejected(experiment, "the data's order");

    write_text("start.csv", "width,height\n5,7\n6,7\n"); /* a constant column is valid here */
    run_experiment(experiment, "");
    const double expected[] = {5, 7, 6, 7};
    dataset snapshots = read_dataset("/s/snapshots");
    CHECK(read_dataset("/s/samples").shape[0] == 2);
    for (size_t i = 0; i < 4; i++)
        CHECK_NEAR(snapshots.values[i], expected[i], 1e-11);
}

static void test_two_scalings_of_one_file_are_independent()
{
    write_text("table.csv", table);
    run_experiment("process: vp\n"
                   "stages:\n"
                   "  a: {do: simulate, direction: forward, data: {type: file, path: table.csv}}\n"
                   "  b: {do: simulate, direction: forward,\n"
                   "      data: {type: file, path: table.csv, standardize: false}}\n",
                   "");
    /* The final variance in normalized units is 1, apart from 4e-5 of the data variance. */
    CHECK_NEAR(read_last_value("/a/variance_exact"), 14e-4 / 3, 1e-12);
    CHECK_NEAR(read_last_value("/b/variance_exact"), 1, 1e-4);
}

static void test_stage_starts_from_final_states_of_earlier_stage()
{
    write_text("table.csv", table);
    run_experiment("data: {type: file, path: table.csv}\n"
                   "process: vp\n"
                   "model: wiener\n"
                   "stages:\n"
                   "  out: {do: simulate, direction: forward, integrator: rk4, t_end: 0.5,\n"
                   "        record: {times: [0.25]}, start: {type: file, path: table.csv}}\n"
                   "  back: {do: simulate, integrator: rk4, start: {type: stage, stage: out}}\n",
                   "");
    CHECK(read_dataset("/back/time").values[0] == 0.5);
    dataset samples = read_dataset("/back/samples");
    CHECK(samples.shape[0] == 3);
    for (size_t i = 0; i < samples.count; i++) /* the error of two fourth-order runs */
        CHECK_NEAR(samples.values[i] / rows[i / 2][i % 2], 1, 1e-4);
}

static void test_start_stage_without_samples_is_rejected()
{
    check_rejected("data: gaussian\n"
                   "process: vp\n"
                   "stages:\n"
                   "  out: {do: simulate, direction: forward, record: {samples: 0}}\n"
                   "  back: {do: simulate, start: {type: stage, stage: out}}\n",
                   "stage \"out\" (do: simulate) records no samples");
}

/* Fashion-MNIST has MNIST's file names and sizes, so only the checksum distinguishes them. */
static void test_fetch_installs_only_verified_files()
{
    const char *fetch = TEST_SOURCE_ROOT "/data/fetch";
    process_result run = run_tool(fetch, "mnist --from /usr/share/datasets/fashion-mnist --to out");
    CHECK(run.status == 1);
    CHECK_CONTAINS(run.stderr_text, "wrong checksum");
    run = run_tool(fetch, "cifar10 --from . --to out");
    CHECK(run.status == 1);
    CHECK_CONTAINS(run.stderr_text, "found no data_batch_1.bin");
    CHECK(rmdir(get_test_path("out")) == 0);
}

SUITE(data_runs, TEST(test_empirical_model_returns_rows_in_original_units),
      TEST(test_initial_states_are_file_rows_in_order),
      TEST(test_two_scalings_of_one_file_are_independent),
      TEST(test_stage_starts_from_final_states_of_earlier_stage),
      TEST(test_start_stage_without_samples_is_rejected),
      TEST(test_fetch_installs_only_verified_files))
