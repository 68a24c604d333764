#include "harness/files.h"
#include "harness/hdf5_reader.h"
#include "harness/result_assertions.h"
#include "harness/subprocess.h"

#include <math.h>
#include <string.h>

#define TWO_MODES "data: {type: mixture, means: [[-2], [2]], std: 0.5}\n"
#define TINY_MLP "model: {type: mlp, hidden: [16, 16]}\n"
#define SHORT_TRAINING "  fit: {do: train, iterations: 20, batch: 128}\n"
#define CONTINUED_TRAINING                                                                         \
    "  more: {do: train, iterations: 5, model: {type: trained, stage: fit}}\n"

static double compute_fraction_between_modes(const char *path)
{
    const dataset samples = read_dataset(path);
    double count = 0;
    for (size_t i = 0; i < samples.count; i++)
        count += fabs(samples.values[i]) < 1;
    return count / samples.count;
}

static double sum_dataset(const char *path)
{
    const dataset series = read_dataset(path);
    double sum = 0;
    for (size_t i = 0; i < series.count; i++)
        sum += series.values[i];
    return sum;
}

static void test_each_model_and_objective_learns_two_modes()
{
    static const char *const cases[][3] = {
        {"vp", "{type: mlp, hidden: [32, 32]}", "optimizer: {learning_rate: 0.01}"},
        {"flow", "{type: mlp, hidden: [32, 32]}",
         "objective: flow_matching, optimizer: {type: rmsprop, learning_rate: 0.01}"},
        {"{type: gaussian, schedule: erase, steps: 50}", "{type: rbf, units: 8}",
         "objective: score_matching"},
        {"ve", "{type: rbf, units: 8}", "objective: {weighting: likelihood}"},
    };
    for (size_t i = 0; i < sizeof cases / sizeof *cases; i++) {
        set_test_context("%s", cases[i][2]);
        run_experiment(FORMAT(TWO_MODES "process: %s\nmodel: %s\nstages:\n"
                                        "  fit: {do: train, iterations: 600, batch: 256, %s}\n"
                                        "  sample: {do: simulate, particles: 1000, steps: 50}\n",
                              cases[i][0], cases[i][1], cases[i][2]),
                       "--threads 1");
        /* The fraction is 2.3% for the data, and 37% for the initial Gaussian fit. */
        CHECK_NEAR(compute_fraction_between_modes("sample/samples"), 0.023, 0.05);
        CHECK_NEAR(read_last_value("sample/variance"), 4.25, 0.5);
        /* At low noise, the Gaussian fit's squared score error is 94% of the squared norm. */
        CHECK(sum_dataset("fit/score_error") < 0.2 * sum_dataset("fit/score_norm"));
        CHECK(read_last_value("fit/test_loss") < read_dataset("fit/checked_loss").values[0]);
    }
}

static void test_widely_different_scales_are_preserved()
{
    const double variance[] = {1e-6, 1, 1e4};
    run_experiment(
        "data: {type: gaussian, mean: [5, 0, -3000], std: [0.001, 1, 100]}\n" TINY_MLP "stages:\n"
        "  fit: {do: train, iterations: 200}\n"
        "  sample: {do: simulate, particles: 2000, dynamics: ode, record: {times: [0]}}\n",
        "--threads 1");
    for (size_t i = 0; i < 3; i++) /* 5% allows for the noise of a short training run */
        check_estimate("sample/variance", i, variance[i], 0.05 * variance[i]);
    check_estimate("sample/mean", 0, 5, 0.05 * 0.001);
}

static void test_results_are_independent_of_thread_count()
{
    const char *yaml =
        "data: moons\nmodel: {type: mlp, hidden: [100, 100], labels: true}\nstages:\n"
        "  fit: {do: train, iterations: 4, batch: 1001, reference: wiener}\n"
        "  sample: {do: simulate, particles: 300, steps: 5}\n";
    run_experiment(yaml, "--threads 1");
    for (int thread_count = 2; thread_count <= 7; thread_count += 5) {
        CHECK(run_program(FORMAT("run test.yaml -o other.h5 --force --threads %d", thread_count))
                  .status == 0);
        check_same_results("test.h5", "other.h5");
    }
}

static bool has_same_values(dataset a, dataset b)
{
    return a.count == b.count && memcmp(a.values, b.values, a.count * sizeof *a.values) == 0;
}

static void train_into_model_file(const char *yaml)
{
    write_text("model.yaml", yaml);
    CHECK(run_program("run model.yaml --threads 1").status == 0);
}

static void test_stored_network_gives_same_samples_in_another_run()
{
    const char *sample = "sample: {do: simulate, particles: 20, steps: 5}";
    train_into_model_file(FORMAT(
        TWO_MODES TINY_MLP "process: flow\nstages:\n" SHORT_TRAINING CONTINUED_TRAINING "  %s\n",
        sample));
    CHECK(!has_same_values(read_file_dataset("model.h5", "fit/weights/readout.weight"),
                           read_file_dataset("model.h5", "more/weights/readout.weight")));
    run_experiment(
        FORMAT("model: {type: trained, stage: more, file: model.h5}\nstages: {%s}", sample), "");
    CHECK(has_same_values(read_dataset("sample/samples"),
                          read_file_dataset("model.h5", "sample/samples")));
}

static void test_resolved_experiment_gives_same_weights()
{
    run_experiment(TWO_MODES
                   "model: {type: rbf, units: 4}\nstages:\n" SHORT_TRAINING CONTINUED_TRAINING,
                   "--threads 1");
    train_into_model_file(read_attribute("/", "resolved"));
    CHECK(has_same_values(read_dataset("more/weights/readout.weight"),
                          read_file_dataset("model.h5", "more/weights/readout.weight")));
}

static void test_stored_network_rejects_different_process_or_data()
{
    train_into_model_file(TWO_MODES TINY_MLP "stages:\n" SHORT_TRAINING);
    write_text("table.csv", "10\n30\n20\n");
    static const char *const cases[][2] = {
        {"process: ve", "trained under a different process (vp"},
        {"process: {type: vp, beta_max: 19}", "trained under a different process (vp"},
        {"data: moons", "1 coordinates"},
        {"data: {type: file, path: table.csv, standardize: true}", "a different scaling"},
    };
    for (size_t i = 0; i < sizeof cases / sizeof *cases; i++) {
        check_rejected(FORMAT("%s\nmodel: {type: trained, stage: fit, file: model.h5}\n"
                              "stages: {sample: {do: simulate}}",
                              cases[i][0]),
                       cases[i][1]);
        check_rejected(FORMAT(TWO_MODES TINY_MLP "stages:\n" SHORT_TRAINING
                                                 "  sample:\n    do: simulate\n    %s\n",
                              cases[i][0]),
                       cases[i][1]);
    }
}

static void test_unsupported_configurations_are_rejected()
{
    static const char *const cases[][2] = {
        {"do: train", "'exact' has no trainable weights"},
        {"do: simulate, model: mlp", "untrained"},
        {"do: train, model: {type: mlp, hidden: [1.5]}", "a layer cannot have 1.5 units"},
        {"do: train, model: {type: mlp, labels: true}, data: checkerboard", "no classes"},
        {"do: train, model: {type: mlp, time: steps}", "time = steps requires a chain"},
        {"do: train, model: {type: rbf, time: embedding}", "radial units have no time input"},
        {"do: train, model: mlp, optimizer: adma", "did you mean \"adam\""},
        {"do: train, model: mlp, iterations: 9, optimizer: {warmup: 9}",
         "warmup = 9 must be less than iterations = 9"},
        {"do: train, model: mlp, objective: {type: flow_matching, weighting: simple}",
         "unknown key \"weighting\" for objective flow_matching"},
        {"do: train, model: mlp, objective: flow_maching", "did you mean \"flow_matching\""},
        {"do: train, model: mlp, objective: bound", "needs a chain"},
        {"do: train, model: mlp, objective: flow_matching, process: gaussian", "continuous time"},
        {"do: train, model: {type: mlp, output: noise}, objective: bound, process: gaussian",
         "needs a network that outputs a reverse kernel"},
        {"do: train, model: mlp, objective: score_matching, process: {type: gaussian, schedule: "
         "learned}",
         "needs a fixed schedule"},
        {"do: train, model: mlp, objective: {noise: antithetic}, data: heartbeat, process: "
         "binomial",
         "noise = antithetic requires"},
        {"do: train, model: mlp, process: {type: formula, drift: -x1^3, diffusion: 1, t_max: 1}",
         "linear process"},
    };
    for (size_t i = 0; i < sizeof cases / sizeof *cases; i++)
        check_rejected(FORMAT(TWO_MODES "stages: {fit: {%s}}", cases[i][0]), cases[i][1]);
}

static void test_keep_best_selects_lowest_held_out_loss()
{
    run_experiment("data: {type: gaussian, dim: 4, size: 4}\nmodel: {type: mlp, hidden: [32, 32]}\n"
                   "stages: {fit: {do: train, iterations: 400, batch: 128, keep: best}}",
                   "--threads 1");
    const dataset losses = read_dataset("fit/checked_loss");
    const dataset iterations = read_dataset("fit/checked_iteration");
    size_t best_index = 0;
    for (size_t i = 0; i < losses.count; i++)
        best_index = losses.values[i] < losses.values[best_index] ? i : best_index;
    CHECK(best_index + 1 < losses.count);
    CHECK(read_last_value("fit/test_loss") == losses.values[best_index]);
    CHECK(read_last_value("fit/kept_iteration") == iterations.values[best_index]);
}

static void test_default_iterations_scale_with_small_table_size()
{
    const char *table = "";
    for (int row = 1; row <= 300; row++) /* two irrational rotations fill the square */
        table = FORMAT("%s%g,%g\n", table, 1e-4 * fmod(row * M_SQRT2, 1), 1e5 * fmod(row * M_E, 1));
    write_text("table.csv", table);
    run_experiment("data: {type: file, path: table.csv}\n" TINY_MLP
                   "stages: {fit: {do: train, keep: last}}",
                   "--threads 1");
    CHECK(read_dataset("fit/loss").count == 1000 * 300 / 512);
    CHECK(!has_dataset("fit/test_loss"));
}

static void test_diverging_training_stops_and_saves_usable_weights()
{
    process_result result =
        try_experiment(TWO_MODES TINY_MLP "stages: {fit: {do: train, iterations: 50, optimizer: "
                                          "{learning_rate: 1e30, warmup: 0}}}",
                       "");
    CHECK(result.status == 1);
    CHECK_CONTAINS(result.stderr_text, "finite at iteration ");
    const char *file = "test.h5.1.incomplete.h5";
    CHECK_CONTAINS(result.stderr_text, file);
    const dataset losses = read_file_dataset(file, "fit/loss");
    CHECK(isfinite(losses.values[0]) && isnan(losses.values[losses.count - 1]));
    run_experiment(FORMAT("model: {type: trained, stage: fit, file: %s}\n"
                          "stages: {sample: {do: simulate, particles: 100}}",
                          file),
                   "");
    CHECK(isfinite(read_last_value("sample/variance")));
}

static void test_labels_select_mode()
{
    run_experiment(
        "data: moons\nmodel: {type: mlp, hidden: [32, 32], labels: true}\nstages:\n"
        "  fit: {do: train, iterations: 500, batch: 256, optimizer: {learning_rate: 0.01}}\n"
        "  sample: {do: simulate, particles: 500, steps: 30, guide: {type: label, label: 1}}\n"
        "  any: {do: simulate, particles: 500, steps: 30}\n",
        "--threads 1");
    /* The mean of x2 for the lower moon; the means of the two moons differ by 1.5. */
    check_estimate("sample/mean", 3, 2 * (0.5 - M_2_PI) - 0.2, 0.1);
    check_estimate("any/mean", 3, 0.3, 0.1);
}

SUITE(train, TEST(test_default_iterations_scale_with_small_table_size),
      TEST(test_labels_select_mode), TEST(test_diverging_training_stops_and_saves_usable_weights),
      TEST(test_each_model_and_objective_learns_two_modes),
      TEST(test_widely_different_scales_are_preserved),
      TEST(test_results_are_independent_of_thread_count),
      TEST(test_stored_network_gives_same_samples_in_another_run),
      TEST(test_resolved_experiment_gives_same_weights),
      TEST(test_stored_network_rejects_different_process_or_data),
      TEST(test_unsupported_configurations_are_rejected),
      TEST(test_keep_best_selects_lowest_held_out_loss))
