/* Grids, partial runs, recorders and input errors. */
#include "harness/experiment_snippets.h"
#include "harness/files.h"
#include "harness/hdf5_reader.h"
#include "harness/result_assertions.h"
#include "harness/subprocess.h"

#include <math.h>

static void check_grid(const char *path, size_t steps, double t_max)
{
    dataset times = read_dataset(path);
    CHECK_NEAR(times.count, steps + 1, 0);
    CHECK(times.values[0] == t_max && times.values[times.count - 1] == 0);
    for (size_t i = 1; i < times.count; i++)
        CHECK(times.values[i] < times.values[i - 1]);
}

/* For a Gaussian the exact flow is known at every time, so the trajectory would reveal a step that
 * did not end at the next grid time. */
static void test_steps_end_on_grid_times()
{
    const size_t steps[] = {1, 7, 13, 1000};
    const char *sweep =
        "sweep: {grid: [uniform, log_snr, karras, quadratic], steps: [1, 7, 13, 1000]}";
    run_experiment(
        FORMAT(BROWNIAN_GAUSSIAN
               "  run: {do: simulate, dynamics: ode, integrator: exact, %s,\n"
               "        start: {type: points, values: [[4]]}, record: {trajectories: 1}}\n"
               "  flow: {do: simulate, process: flow, particles: 1, %s}\n",
               sweep, sweep),
        "");
    for (size_t point = 0; point < 16; point++) {
        set_test_context("point %zu", point);
        check_grid(FORMAT("run/point_%zu/step_time", point), steps[point % 4], 3);
        check_grid(FORMAT("flow/point_%zu/step_time", point), steps[point % 4], 1);
        dataset t = read_dataset(FORMAT("run/point_%zu/step_time", point));
        const double *x = read_dataset(FORMAT("run/point_%zu/trajectories", point)).values;
        for (size_t i = 0; i < t.count; i++)
            CHECK_NEAR(x[i], 2 + sqrt(1 + t.values[i]), 1e-12);
    }
}

static void test_grids_have_expected_spacing()
{
    run_experiment("data: gaussian\nprocess: {type: ve, schedule: edm}\nstages:\n"
                   "  run: {do: simulate, particles: 1, steps: 10, t_min: 0.002, sweep: {grid: "
                   "[uniform, log_snr, karras, quadratic]}}\n",
                   "");
    const double *t = read_dataset("run/step_time").values;
    for (size_t i = 0; i <= 10; i++) {
        double u = 1 - i / 10.0;
        CHECK_NEAR(t[i], 0.002 + u * 79.998, 1e-12);
        CHECK_NEAR(t[11 + i], 0.002 * pow(40000, u), 1e-11);
        CHECK_NEAR(t[22 + i], pow(u * pow(80, 1 / 7.0) + (1 - u) * pow(0.002, 1 / 7.0), 7), 1e-11);
        CHECK_NEAR(t[33 + i], 0.002 + u * u * 79.998, 1e-12);
    }
}

static void test_explicit_grid_accepts_either_order()
{
    run_experiment(BROWNIAN_GAUSSIAN
                   "  up: {do: simulate, particles: 9, grid: [0, 0.5, 2, 3]}\n"
                   "  down: {do: simulate, particles: 9, grid: [3, 2, 0.5, 0], noise: up}\n"
                   "  part: {do: simulate, particles: 9, grid: [0, 0.5, 2, 3], t_start: 2}\n",
                   "");
    CHECK(read_last_value("up/samples") == read_last_value("down/samples"));
    check_grid("up/step_time", 3, 3);
    check_grid("part/step_time", 2, 2);
}

static void test_default_grid_contains_recorded_times()
{
    run_experiment(BROWNIAN_GAUSSIAN "  run: {do: simulate, particles: 9, steps: 5, record: "
                                     "{times: [0.123, 2.9, 2.91, 2.92, 1e-7]}}\n",
                   "");
    const double expected[] = {2.92, 2.91, 2.9, 0.123, 1e-7};
    dataset times = read_dataset("run/time");
    for (size_t i = 0; CHECK(times.count == 5) && i < 5; i++)
        CHECK(times.values[i] == expected[i]);
}

static void test_reverse_stage_continues_partial_forward_stage()
{
    run_experiment(
        BROWNIAN_GAUSSIAN
        "  out: {do: simulate, direction: forward, t_start: 0.5, t_end: 2, particles: 2e4}\n"
        "  back: {do: simulate, start: {type: stage, stage: out}, t_end: 1}\n",
        "");
    check_estimate("out/variance", 0, 1.5, 0);
    CHECK(read_dataset("back/time").values[0] == 2);
    CHECK_NEAR(read_dataset("back/variance").values[0], read_last_value("out/variance"), 1e-12);
    check_estimate("back/variance", 1, 2, 0);
}

static void test_mass_outside_histogram_is_reported()
{
    run_experiment(BROWNIAN_GAUSSIAN "  run: {do: simulate, direction: forward, steps: 1, record: "
                                     "{marginals: {bins: 4, range: [0, 4]}}}\n",
                   "");
    const double mass_beyond_one_std = 0.31731050786;
    check_estimate("run/marginals_outside", 1, mass_beyond_one_std, 0);
    CHECK_NEAR(read_last_value("run/marginals_outside_exact"), mass_beyond_one_std, 1e-10);
    const double *density = read_dataset("run/marginals").values + 4;
    CHECK_NEAR(density[0] + density[1] + density[2] + density[3] +
                   read_last_value("run/marginals_outside"),
               1, 1e-12);
}

static void test_histogram_bins_follow_column_scale()
{
    run_experiment("data: {type: gaussian, mean: [0, 1000], std: [0.01, 1]}\nstages:\n"
                   "  run: {do: simulate, direction: forward, steps: 1, record: {times: [0], "
                   "marginals: true}}\n",
                   "");
    CHECK_NEAR(read_dataset("run/bin_centre").values[0], -0.0495, 1e-12);
    CHECK_NEAR(read_last_value("run/bin_centre"), 1004.95, 1e-9);
}

static void test_non_finite_particle_fails_stage()
{
    process_result run =
        try_experiment(BROWNIAN_GAUSSIAN "  run: {do: simulate, integrator: euler, model: {type: "
                                         "perturbed, base: exact, bias: 1e9}}\n",
                       "");
    CHECK_NEAR(run.status, UND_FAILED, 0);
    CHECK_CONTAINS(run.stderr_text, "particle 0 became non-finite between t = ");
}

static void test_unsupported_configurations_are_rejected()
{
    static const char *const cases[][2] = {
        {"dynamics: ode, stochasticity: 1", "contradicts"},
        {"dynamics: sde, integrator: rk4", "does not solve SDEs"},
        {"process: flow, integrator: euler", "diffusion is infinite at t = 1"},
        {"rotation: 1", "rotation = 1 needs at least two dimensions"},
        {"dynamics: sde, record: {log_density: true}", "needs the ODE, but stochasticity = 1"},
        {"grid: uniform, steps: 3, record: {times: [0.5]}", "nearest times are 1 and 0"},
        {"record: {times: [4]}", "the time 4, but the process ends at t_max = 3"},
        {"t_end: 1, record: {times: [0.5]}", "outside the run"},
        {"t_start: 1, t_end: 2", "cannot go from t = 1 to t = 2"},
        {"grid: [0, 2, 1]", "strictly decreasing, but 1 follows 2"},
        {"grid: [0, 1, 3], steps: 5", "has 2 steps, not 5"},
        {"grid: logsnr", "did you mean \"log_snr\""},
        {"direction: forward, prior: standard", "prior = standard is not used by a forward run"},
        {"start: {type: points, values: [[1, 2]]}", "start has dimension 2, but the data has 1"},
        {"data: {type: points, values: [[1], [2]]}, t_min: 0, integrator: heun",
         "infinite at t = 0"},
        {"record: {marginals: {range: [3, 1]}}", "is empty"},
        {"metrics: [wasserstein]", "unknown metric"},
        {"metrics: [memorised_fraction]", "needs a training set"},
        {"record: {trajectories: 1e5}, steps: 1e6", "GB"},
    };
    for (size_t i = 0; i < sizeof cases / sizeof *cases; i++) {
        set_test_context("%s", cases[i][0]);
        check_rejected(FORMAT(BROWNIAN_GAUSSIAN "  run: {do: simulate, %s}\n", cases[i][0]),
                       cases[i][1]);
        CHECK_CONTAINS(read_text("stderr"), "test.yaml:4:");
    }
}

SUITE(simulate, TEST(test_steps_end_on_grid_times), TEST(test_grids_have_expected_spacing),
      TEST(test_explicit_grid_accepts_either_order),
      TEST(test_default_grid_contains_recorded_times),
      TEST(test_reverse_stage_continues_partial_forward_stage),
      TEST(test_mass_outside_histogram_is_reported), TEST(test_histogram_bins_follow_column_scale),
      TEST(test_non_finite_particle_fails_stage),
      TEST(test_unsupported_configurations_are_rejected))
