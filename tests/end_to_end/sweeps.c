#include "harness/files.h"
#include "harness/hdf5_reader.h"
#include "harness/result_assertions.h"
#include "harness/subprocess.h"

#include <string.h>

#define STAGES "data: {type: gaussian, mean: [2], std: 1}\nstages:\n"
#define TINY_SIMULATION "do: simulate, particles: 8, steps: 4"

static void test_sweep_point_equals_unswept_stage_with_same_keys()
{
    run_experiment(STAGES "  a: {" TINY_SIMULATION
                          ", seed: 5, integrator: {type: dpmpp, order: 2},\n"
                          "      model: {type: perturbed, base: exact, bias: 0.1}}\n",
                   "-o plain.h5");
    run_experiment(STAGES "  a: {" TINY_SIMULATION
                          ", model: {type: perturbed, base: exact}, sweep: {\n"
                          "      model.bias: [0, 0.1], seed: [4, 5, 6],\n"
                          "      integrator: [{type: dpmpp, order: 2}, euler]}}\n",
                   "");
    const dataset swept = read_dataset("a/samples"),
                  unswept = read_file_dataset("plain.h5", "a/samples");
    CHECK(swept.rank == 5 && swept.shape[0] == 2 && swept.shape[1] == 3 && swept.shape[2] == 2);
    const size_t point = (1 * 3 + 1) * 2 + 0;
    for (size_t i = 0; i < unswept.count; i++)
        CHECK(swept.values[point * unswept.count + i] == unswept.values[i]);
    CHECK(read_last_value("a/model.bias") == 0.1);
}

static void test_stage_inherits_data_process_and_sweep()
{
    run_experiment(
        "stages:\n"
        "  out: {do: simulate, direction: forward, integrator: rk4, steps: 50, particles: 8,\n"
        "        data: gaussian, process: {type: ve, sigma: 1}, record: {snapshots: 8},\n"
        "        sweep: {data.std: [1, 3], process.sigma: [1, 2]}}\n"
        "  back: {do: simulate, start: {type: stage, stage: out}, integrator: rk4,\n"
        "         grid: uniform, sweep: {steps: [50, 60]}}\n",
        "--set stages.out.data.mean=[2]");
    /* Only with the same data and process at each point do the particles return. */
    const dataset start = read_dataset("out/snapshots"), end = read_dataset("back/samples");
    CHECK(end.count == 4 * 2 * 8);
    for (size_t i = 0; i < end.count; i++) /* fourth order in a step of 0.02 */
        CHECK_NEAR(end.values[i], start.values[i / 16 * 16 + i % 8], 1e-5);
}

static void test_inherited_training_set_keeps_seed()
{
    run_experiment("data: {type: gaussian, mean: [0], size: 1}\nmodel: empirical\nstages:\n"
                   "  a: {" TINY_SIMULATION ", direction: forward, seed: 9}\n"
                   "  b: {" TINY_SIMULATION
                   ", start: {type: stage, stage: a}, final_denoise: true}\n"
                   "  c: {" TINY_SIMULATION ", final_denoise: true}\n",
                   "");
    /* The empirical denoiser of a single example returns that example, up to rounding error. */
    const double example = read_dataset("a/mean").values[0];
    CHECK_NEAR(read_last_value("b/samples"), example, 1e-9);
    CHECK((read_last_value("c/samples") - example) * (read_last_value("c/samples") - example) >
          1e-6);
}

static void test_resolved_experiment_reproduces_results()
{
    run_experiment(
        "title: 'a: b'\ndata: {type: gaussian, dim: 2, size: 50}\nprocess: ve\nmodel: {type: mlp, "
        "hidden: "
        "[8]}\n"
        "stages:\n"
        "  fit: {do: train, iterations: 3, batch: 16, seed: 3, sweep: {data.size: [2e1, 40]}}\n"
        "  a: {" TINY_SIMULATION ", sweep: {integrator: [euler, {type: dpmpp, order: 3}]}}\n"
        "  b: {do: simulate, direction: forward, particles: 8, start: {type: stage, stage: a},\n"
        "      t_end: 0.5, steps: 3}\n"
        "  c: {do: simulate, model: exact, particles: 8, noise: a, data: {type: gaussian, mean: "
        "[0]},\n"
        "      sweep: {data.std: [1e-2, 100], seed: [1, 2], process.schedule: [edm, geometric]},\n"
        "      expect: {mean: {value: 0, within: 1e3}}}\n",
        "");
    const char *resolved = read_attribute("/", "resolved");
    CHECK_CONTAINS(resolved, "sigma_min: 0.01");
    CHECK_CONTAINS(resolved, "model: {type: trained, stage: fit");
    CHECK(!strstr(resolved, "1e-2") && !strstr(resolved, "1e3")); /* strings in YAML 1.1 */
    run_experiment(resolved, "-o again.h5");
    check_same_results("test.h5", "again.h5");
}

/* The points differ in one default (the integrator, the grid's recorded times), which would change
 * if the common default (the steps, the spacing) were written explicitly. */
static void test_resolved_experiment_omits_defaults_that_affect_others()
{
    run_experiment("data: {type: gaussian, mean: [2]}\nstages:\n"
                   "  a: {do: simulate, particles: 8, sweep: {dynamics: [ode, sde]}}\n"
                   "  b: {" TINY_SIMULATION ", record: {times: 3}, sweep: {t_end: [0.1, 0.2]}}\n",
                   "");
    const char *resolved = read_attribute("/", "resolved");
    CHECK_CONTAINS(resolved, "prior: exact");
    run_experiment(resolved, "-o again.h5");
    check_same_results("test.h5", "again.h5");
}

static void test_settings_are_inherited_from_result_file_except_paths()
{
    const char *training_yaml =
        "process: flow\nstages:\n"
        "  fit: {do: train, model: {type: mlp, hidden: [4]}, iterations: 2, batch: 16}\n"
        "  a: {" TINY_SIMULATION "}\n";
    const char *reuse_yaml =
        "stages: {a: {" TINY_SIMULATION ", model: {type: trained, file: fit.h5, stage: fit}}}";
    run_experiment(FORMAT("data: {type: gaussian, mean: [3]}\n%s", training_yaml), "-o fit.h5");
    run_experiment(reuse_yaml, "");
    CHECK(read_last_value("a/samples") == read_file_dataset("fit.h5", "a/samples").values[7]);

    write_text("x.csv", "1\n2\n4\n");
    run_experiment(FORMAT("data: {type: file, path: x.csv}\n%s", training_yaml), "-o fit.h5");
    check_rejected(reuse_yaml, "not trusted; set `data` in this stage");
}

static void test_invalid_sweeps_are_rejected()
{
    static const char *const cases[][2] = {
        {"sweep: {steps: 3}", "needs a list of values"},
        {"sweep: {steps: [3, 3e0]}", "twice"},
        {"sweep: {stpes: [3]}", "test.yaml:3:53: unknown key \"stpes\""},
        {"sweep: {do: [train]}", "cannot be swept"},
        {"sweep: {seed: &s [0,1,2,3,4,5,6,7,8,9], a: *s, b: *s, c: *s, d: *s, e: *s}", "limit"},
        {"sweep: {seed: [1, 2]}}\n  b: {" TINY_SIMULATION ", start: {type: stage, stage: a}, "
         "sweep: {seed: [3]}",
         "inherits a sweep over seed"},
    };
    for (size_t i = 0; i < sizeof cases / sizeof *cases; i++)
        check_rejected(FORMAT(STAGES "  a: {" TINY_SIMULATION ", %s}", cases[i][0]), cases[i][1]);
}

SUITE(sweeps, TEST(test_sweep_point_equals_unswept_stage_with_same_keys),
      TEST(test_stage_inherits_data_process_and_sweep),
      TEST(test_inherited_training_set_keeps_seed),
      TEST(test_resolved_experiment_reproduces_results),
      TEST(test_resolved_experiment_omits_defaults_that_affect_others),
      TEST(test_settings_are_inherited_from_result_file_except_paths),
      TEST(test_invalid_sweeps_are_rejected))
