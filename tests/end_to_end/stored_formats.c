/* Result files of format version 1 stay readable, and stored networks keep their outputs. */
#include "harness/files.h"
#include "harness/hdf5_reader.h"
#include "harness/result_assertions.h"
#include "harness/subprocess.h"

#include <math.h>
#include <string.h>
#include <unistd.h>

#define FIXTURE_DIRECTORY TEST_SOURCE_ROOT "/tests/formats/version-1/"
#define ALL_STAGES_PATH FIXTURE_DIRECTORY "all-stages.h5"

/* Relative to the largest reference value. Other processors round float32 sums differently, and the
 * deepest network has about 50 layers. One misplaced tensor changes the outputs by far more. */
static constexpr double float32_tolerance = 1e-4;

typedef struct reference_case {
    const char *name, *output;
    const char *stages[6]; /* terminated by nullptr */
} reference_case;

static const reference_case small_models[] = {
    {"model-mlp", "samples", {"velocity", "noise", "clean", "score", "conditional"}},
    {"model-rbf", "samples", {"round", "diagonal", "full"}},
    {"model-kernels", "samples", {"kernel", "gated", "paper", "released"}},
    {"model-bits", "example_bound", {"bits", "rates"}},
    {"model-multiscale", "samples", {"fit"}},
    {"model-unet", "samples", {"fit"}},
};

/* Not part of the round trip, whose training step clamps the last beta. Its layers are those of
 * model-rbf and model-kernels. */
static const reference_case learned_schedule_model = {"model-learned-schedule", "samples", {"fit"}};

static const reference_case shipped_models[] = {
    {"shipped-bark-unet", "samples", {"sample"}},
    {"shipped-cifar10-unet", "samples", {"sample"}},
    {"shipped-mnist-unet", "samples", {"sample"}},
    {"shipped-mnist-unet-tuned", "samples", {"sample"}},
};

static void run_file(const char *experiment_path, const char *output_path)
{
    const process_result run = run_program(
        FORMAT("run %s -o %s --force --quiet --threads 1", experiment_path, output_path));
    REQUIRE(run.status == 0, "%s: %s", experiment_path, run.stderr_text);
}

/* Runs NAME-outputs.yaml in `directory`, which ends with a slash unless it is empty. */
static void check_reference_outputs(const reference_case *test_case, const char *directory)
{
    run_file(FORMAT("%s%s-outputs.yaml", directory, test_case->name), "test.h5");
    for (const char *const *stage = test_case->stages; *stage; stage++) {
        set_test_context("%s, stage %s", test_case->name, *stage);
        const char *path = FORMAT("%s/%s", *stage, test_case->output);
        const dataset actual = read_dataset(path);
        const dataset expected =
            read_file_dataset(FORMAT(FIXTURE_DIRECTORY "%s-outputs.h5", test_case->name), path);
        REQUIRE(expected.count && actual.count == expected.count, "%s has %zu values", path,
                actual.count);
        double scale = 0;
        for (size_t i = 0; i < expected.count; i++)
            scale = fmax(scale, fabs(expected.values[i]));
        for (size_t i = 0; i < expected.count; i++)
            if (!CHECK_NEAR(actual.values[i], expected.values[i], float32_tolerance * scale))
                break;
    }
}

static void test_version_1_models_reproduce_reference_outputs()
{
    for (size_t i = 0; i < sizeof small_models / sizeof *small_models; i++)
        check_reference_outputs(&small_models[i], FIXTURE_DIRECTORY);
    check_reference_outputs(&learned_schedule_model, FIXTURE_DIRECTORY);
}

static void test_shipped_models_reproduce_reference_outputs()
{
    for (size_t i = 0; i < sizeof shipped_models / sizeof *shipped_models; i++)
        check_reference_outputs(&shipped_models[i], FIXTURE_DIRECTORY);
}

/* Writes the version 1 networks to NAME.h5 in the current format, by training them for one step
 * that is too small to change an output. */
static void convert_models(const reference_case *test_case)
{
    const char *outputs = read_text(FORMAT(FIXTURE_DIRECTORY "%s-outputs.yaml", test_case->name));
    write_text(FORMAT("%s-outputs.yaml", test_case->name), outputs);
    const char *yaml =
        FORMAT("%.*sstages:\n", (int)(strstr(outputs, "stages:") - outputs), outputs);
    for (const char *const *stage = test_case->stages; *stage; stage++)
        yaml = FORMAT(
            "%s  %s: {do: train, iterations: 1, batch: 2, optimizer: {learning_rate: 1e-15},\n"
            "    model: {type: trained, stage: %s, file: '" FIXTURE_DIRECTORY "%s.h5'}}\n",
            yaml, *stage, *stage, test_case->name);
    write_text("convert.yaml", yaml);
    run_file("convert.yaml", FORMAT("%s.h5", test_case->name));
}

static void test_every_architecture_round_trips_through_named_tensors()
{
    static const char *const inputs[] = {"grey.npy", "colour.npy", "labels.npy"};
    for (size_t i = 0; i < sizeof inputs / sizeof *inputs; i++)
        CHECK(symlink(FORMAT(FIXTURE_DIRECTORY "%s", inputs[i]), get_test_path(inputs[i])) == 0);
    for (size_t i = 0; i < sizeof small_models / sizeof *small_models; i++) {
        const reference_case *test_case = &small_models[i];
        convert_models(test_case);
        CHECK(read_file_dataset(FORMAT("%s.h5", test_case->name),
                                FORMAT("%s/weights/readout.weight", test_case->stages[0]))
                  .rank >= 2);
        check_reference_outputs(test_case, "");
    }
}

/* A sweep stores the tensors that differ in shape in the points' groups, and stacks the others. */
static void test_swept_networks_of_different_shapes_load_at_their_points()
{
#define SWEPT_EXPERIMENT                                                                           \
    "data: moons\nstages:\n"                                                                       \
    "  fit: {do: train, iterations: 5, batch: 16, %s}\n"                                           \
    "  sample: {do: simulate, dynamics: ode, particles: 4, steps: 3}\n"
    write_text("single.yaml", FORMAT(SWEPT_EXPERIMENT, "model: {type: mlp, hidden: [5, 3]}"));
    run_file("single.yaml", "single.h5");
    run_experiment(FORMAT(SWEPT_EXPERIMENT, "model: mlp, sweep: {model.hidden: [[4, 3], [5, 3]]}"),
                   "");
    CHECK(read_dataset("fit/point_1/weights/hidden.1.weight").count == 3 * 5);
    CHECK(read_dataset("fit/weights/readout.weight").count == 2 * 2 * 3);
    const dataset expected = read_file_dataset("single.h5", "sample/samples");
    const dataset swept = read_dataset("sample/samples");
    REQUIRE(swept.count == 2 * expected.count, "samples has %zu values", swept.count);
    for (size_t i = 0; i < expected.count; i++)
        CHECK_NEAR(swept.values[expected.count + i], expected.values[i], 0);
}

static void test_version_1_result_is_shown()
{
    const process_result show_run = run_program("show " ALL_STAGES_PATH);
    const process_result json_run = run_program("show --json " ALL_STAGES_PATH);
    CHECK(show_run.status == 0 && json_run.status == 0);
    static const char *const stages[] = {"forward",    "forward_ode", "compare",     "density",
                                         "likelihood", "bound",       "convergence", "error_budget",
                                         "sweep",      "fit"};
    for (size_t i = 0; i < sizeof stages / sizeof *stages; i++) {
        CHECK_CONTAINS(show_run.stdout_text, FORMAT("\n%s", stages[i]));
        CHECK_CONTAINS(json_run.stdout_text, FORMAT("\"%s\":", stages[i]));
    }
    CHECK_CONTAINS(show_run.stdout_text, "-0.032 ± 0.096");
    CHECK_CONTAINS(json_run.stdout_text, "-0.031873880686215772");
}

static void test_version_1_result_is_reported()
{
    CHECK(run_program("report " ALL_STAGES_PATH " -o page.html --figures figures").status == 0);
    CHECK_CONTAINS(read_text("page.html"), "-0.032 ± 0.096");
    static const char *const figures[] = {"compare-statistic",
                                          "convergence-convergence",
                                          "density-fields",
                                          "error_budget-share",
                                          "fit-loss",
                                          "forward-marginals",
                                          "forward-trajectories",
                                          "sweep-sweep"};
    for (size_t i = 0; i < sizeof figures / sizeof *figures; i++)
        CHECK_CONTAINS(read_text(FORMAT("figures/%s.svg", figures[i])), "<path");
}

SUITE(stored_formats, TEST(test_version_1_models_reproduce_reference_outputs),
      TEST(test_shipped_models_reproduce_reference_outputs),
      TEST(test_every_architecture_round_trips_through_named_tensors),
      TEST(test_swept_networks_of_different_shapes_load_at_their_points),
      TEST(test_version_1_result_is_shown), TEST(test_version_1_result_is_reported))
