/* Writing result files and reading them back. */
#include "app/results/dataset_writer.h"
#include "app/results/writer.h"
#include "harness/files.h"
#include "harness/hdf5_reader.h"

#include <glob.h>
#include <math.h>
#include <signal.h>
#include <string.h>
#include <sys/resource.h>
#include <sys/stat.h>
#include <sys/wait.h>
#include <unistd.h>

static und_error error;

static und_result_writer *create_results(const char *name)
{
    und_result_writer *results =
        und_result_writer_create(get_test_path(name), get_test_arena(), &error);
    REQUIRE_OK(results, &error);
    return results;
}

static const char *commit_results(und_result_writer *results, bool replace)
{
    const char *backup_path = nullptr;
    REQUIRE_OK(und_result_writer_commit(results, replace, &backup_path, &error), &error);
    return backup_path;
}

static size_t count_matching_files(const char *pattern)
{
    glob_t matches;
    size_t count = glob(get_test_path(pattern), 0, nullptr, &matches) == 0 ? matches.gl_pathc : 0;
    globfree(&matches);
    return count;
}

static und_outputs *declare_outputs(size_t particles, double end_time)
{
    static const char *const columns[] = {"höhe", "mass"};
    const double *times = und_copy(get_test_arena(), (double[]){0, end_time}, 2, sizeof(double));
    und_outputs *outputs = und_outputs_new(get_test_arena());
    und_add_axis(outputs, (und_axis){.name = "time", .length = 2, .values = times});
    und_add_axis(outputs, (und_axis){.name = "dim", .length = 2, .labels = columns});
    und_add_axis(outputs, (und_axis){.name = "particle", .length = particles});
    und_add_estimate(outputs, (und_output){.name = "cost", .long_name = "cost"}, false);
    und_add_output(outputs, (und_output){.name = "mean", .axes = {"time", "dim"}});
    und_add_output(outputs, (und_output){.name = "samples", .axes = {"particle", "dim"}});
    return outputs;
}

/* Element i of each output of point p is 100 p + i. */
static void write_stage(und_result_writer *results, const und_sweep_layout *layout)
{
    double bytes;
    REQUIRE_OK(und_sweep_layout_check(layout, &bytes, &error), &error);
    REQUIRE_OK(und_result_writer_begin_stage(results, "stage", layout, &error), &error);
    for (size_t point = 0; point < layout->point_count; point++) {
        und_outputs *outputs = layout->points[point];
        REQUIRE_OK(und_result_writer_begin_point(results, point, outputs, &error), &error);
        for (size_t k = 0; k < outputs->output_count; k++) {
            und_output *output = outputs->outputs[k];
            double *values = und_alloc(get_test_arena(), output->count, sizeof *values);
            for (size_t i = 0; i < output->count; i++)
                values[i] = (double)(100 * point + i);
            REQUIRE_OK(und_output_write(output, values, &error), &error);
        }
    }
    REQUIRE_OK(und_result_writer_end_stage(results, &error), &error);
}

static und_result_writer *write_single_point(const char *name, size_t particles)
{
    und_outputs *point = declare_outputs(particles, 1);
    und_result_writer *results = create_results(name);
    write_stage(results, &(und_sweep_layout){.point_count = 1, .points = &point});
    return results;
}

static const und_axis sweep[] = {
    {.name = "integrator", .length = 2, .labels = (const char *const[]){"euler", "heun"}},
    {.name = "particles", .length = 2, .values = (const double[]){3, 5}},
};

static void test_sweep_stacks_matching_outputs_and_separates_others()
{
    und_outputs *points[] = {declare_outputs(3, 1), declare_outputs(5, 1), declare_outputs(3, 1),
                             declare_outputs(5, 1)};
    und_result_writer *results = create_results("test.h5");
    write_stage(results, &(und_sweep_layout){2, 4, sweep, points});

    und_result result;
    REQUIRE_OK(und_result_writer_read_output(results, "stage", 2, "mean", get_test_arena(), &result,
                                             &error),
               &error);
    CHECK(result.rank == 2 && result.count == 4 && result.values[3] == 203);
    REQUIRE_OK(und_result_writer_read_output(results, "stage", 3, "samples", get_test_arena(),
                                             &result, &error),
               &error);
    CHECK(result.shape[0] == 5 && result.values[9] == 309);
    REQUIRE_OK(und_result_writer_read_output(results, "stage", 3, "time", get_test_arena(), &result,
                                             &error),
               &error);
    CHECK(result.count == 2 && result.values[1] == 1);
    CHECK(!und_result_writer_read_output(results, "stage", 0, "median", get_test_arena(), &result,
                                         &error));
    commit_results(results, false);

    dataset mean = read_dataset("stage/mean");
    CHECK(mean.rank == 4 && mean.values[15] == 303);
    CHECK(read_dataset("stage/cost_se").values[1] == 100);
    CHECK(!has_dataset("stage/samples"));
    CHECK(read_dataset("stage/point_1/samples").count == 10);
    CHECK_CONTAINS(read_attribute("stage/point_2", "integrator"), "heun");
}

static void test_outputs_with_different_coordinates_are_not_stacked()
{
    und_outputs *points[] = {declare_outputs(3, 1), declare_outputs(3, 2)};
    und_result_writer *results = create_results("test.h5");
    write_stage(results, &(und_sweep_layout){1, 2, sweep, points});
    commit_results(results, false);
    CHECK(!has_dataset("stage/mean"));
    CHECK(read_last_value("stage/point_1/time") == 2);
    CHECK(read_dataset("stage/samples").rank == 3);
}

static void test_conflicting_names_are_rejected()
{
    und_outputs *point = declare_outputs(3, 1);
    double bytes;
    for (const char *const *name = (const char *const[]){"time", "mean", nullptr}; *name; name++) {
        und_axis axis = {.name = *name, .length = 1};
        CHECK(!und_sweep_layout_check(&(und_sweep_layout){1, 1, &axis, &point}, &bytes, &error));
        CHECK_CONTAINS(error.message, "the name conflicts with this stage's output");
    }
    und_add_output(point, (und_output){.name = "cost_se"});
    CHECK(!und_sweep_layout_check(&(und_sweep_layout){.point_count = 1, .points = &point}, &bytes,
                                  &error));
    CHECK(error.status == UND_BAD_INPUT);
}

static void test_slabs_are_written_at_offset_along_any_axis()
{
    und_outputs *points[] = {declare_outputs(3, 1), declare_outputs(3, 1)};
    und_sweep_layout layout = {1, 2, sweep, points};
    und_result_writer *results = create_results("test.h5");
    REQUIRE_OK(und_result_writer_begin_stage(results, "stage", &layout, &error) &&
                   und_result_writer_begin_point(results, 1, points[1], &error),
               &error);
    und_output *samples = und_find_output(points[1], "samples");
    REQUIRE_OK(und_output_write_slab(samples, 1, 1, 1, (double[]){1, 3, 0}, &error) &&
                   und_output_write_slab(samples, 0, 2, 1, (double[]){4, 5}, &error),
               &error);
    commit_results(results, false);
    const double *values = read_dataset("stage/samples").values + 6;
    CHECK(values[1] == 1 && values[3] == 3 && values[4] == 4 && values[5] == 5);
    CHECK(isnan(values[0])); /* unwritten elements are NaN */
}

static void test_existing_files_are_renamed_to_numbered_backups()
{
    CHECK(!commit_results(write_single_point("out.h5", 1), false));
    CHECK_CONTAINS(commit_results(write_single_point("out.h5", 2), false), "out.1.h5");
    CHECK_CONTAINS(commit_results(write_single_point("out.h5", 3), false), "out.2.h5");
    CHECK(!commit_results(write_single_point("out.h5", 4), true));
    CHECK(read_file_dataset("out.1.h5", "stage/particle").count == 1);
    CHECK(read_file_dataset("out.2.h5", "stage/particle").count == 2);
    CHECK(read_file_dataset("out.h5", "stage/particle").count == 4);
    CHECK(count_matching_files("*") == 3);
}

static void test_unwritable_paths_are_rejected_on_create()
{
    CHECK(mkfifo(get_test_path("pipe"), S_IRWXU) == 0);
    CHECK(symlink("nowhere", get_test_path("dangling")) == 0);
    const char *paths[] = {get_test_directory(), get_test_path("pipe"), get_test_path("dangling"),
                           get_test_path("missing/out.h5"), ""};
    for (size_t i = 0; i < sizeof paths / sizeof *paths; i++) {
        set_test_context("%s", paths[i]);
        CHECK(!und_result_writer_create(paths[i], get_test_arena(), &error) &&
              error.status == UND_BAD_INPUT);
    }
}

static void test_predicted_size_is_close_to_file_size()
{
    enum { PARTICLES = 20000 };
    und_outputs *point = declare_outputs(PARTICLES, 1);
    double bytes;
    CHECK(und_sweep_layout_check(&(und_sweep_layout){.point_count = 1, .points = &point}, &bytes,
                                 &error));
    commit_results(write_single_point("test.h5", PARTICLES), false);
    struct stat status;
    CHECK(stat(get_test_path("test.h5"), &status) == 0);
    CHECK_NEAR((double)status.st_size, bytes, 16e3); /* headers are only estimated */
}

static bool write_with_size_limit(rlim_t limit, und_arena *arena)
{
    setrlimit(RLIMIT_FSIZE, &(struct rlimit){limit, limit});
    signal(SIGXFSZ, SIG_IGN);
    und_outputs *point = declare_outputs(1000, 1);
    und_sweep_layout layout = {.point_count = 1, .points = &point};
    const double *zeros = und_alloc(arena, 2000, sizeof *zeros);
    und_result_writer *results = und_result_writer_create(get_test_path("test.h5"), arena, &error);
    return results && und_result_writer_begin_stage(results, "stage", &layout, &error) &&
           und_result_writer_begin_point(results, 0, point, &error) &&
           und_output_write(und_find_output(point, "samples"), zeros, &error) &&
           und_result_writer_end_stage(results, &error) &&
           und_result_writer_commit(results, true, nullptr, &error);
}

static void test_full_disk_fails_and_preserves_existing_file()
{
    write_text("test.h5", "old");
    for (rlim_t limit = 0; limit < 30000; limit += 3000) {
        set_test_context("file size limit %zu bytes", (size_t)limit);
        pid_t child = fork(); /* HDF5 retains unflushed data until the process exits */
        if (child == 0) {
            und_arena *arena = und_arena_new();
            bool written = write_with_size_limit(limit, arena);
            und_arena_free(arena);
            _exit(written || !strstr(error.message, "File too large"));
        }
        int status;
        CHECK(waitpid(child, &status, 0) == child && status == 0);
        CHECK(count_matching_files("*") == 1 && strcmp(read_text("test.h5"), "old") == 0);
    }
}

SUITE(result_file, TEST(test_sweep_stacks_matching_outputs_and_separates_others),
      TEST(test_outputs_with_different_coordinates_are_not_stacked),
      TEST(test_conflicting_names_are_rejected),
      TEST(test_slabs_are_written_at_offset_along_any_axis),
      TEST(test_existing_files_are_renamed_to_numbered_backups),
      TEST(test_unwritable_paths_are_rejected_on_create),
      TEST(test_predicted_size_is_close_to_file_size),
      TEST(test_full_disk_fails_and_preserves_existing_file))
