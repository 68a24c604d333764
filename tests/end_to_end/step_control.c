/* The choice of `steps`, and the estimate of the discretization bias. */
#include "harness/experiment_snippets.h"
#include "harness/hdf5_reader.h"
#include "harness/result_assertions.h"
#include "harness/subprocess.h"

#include <math.h>
#include <string.h>

#define STANDARD_NORMAL "{type: gaussian, mean: [0]}"
#define ORIGIN "{type: points, values: [[0]]}"

/* The default tolerance for PARTICLE_COUNT particles. */
enum { PARTICLE_COUNT = 2500 };
static constexpr double tolerance = 0.01;

static const char *format_forward_run(const char *data, const char *process, const char *keys)
{
    set_test_context("%s; %s", process, keys);
    return FORMAT("data: %s\nprocess: {type: formula, %s}\n"
                  "stages: {run: {do: simulate, direction: forward, particles: %d, %s}}\n",
                  data, process, PARTICLE_COUNT, keys);
}

static void check_moments(size_t index, double mean, double variance)
{
    check_estimate("run/mean", index, mean, tolerance * sqrt(variance));
    check_estimate("run/variance", index, variance, M_SQRT2 * tolerance * variance);
}

static size_t count_steps()
{
    return read_dataset("run/step_time").count - 1;
}

static void test_long_and_stiff_relaxations_reach_equilibrium()
{
    const char *const processes[] = {"drift: -x1, t_max: 300", "drift: -x1, t_max: 1000",
                                     "drift: -500*x1, diffusion: sqrt(500)"};
    for (size_t i = 0; i < sizeof processes / sizeof *processes; i++) {
        run_experiment(format_forward_run(STANDARD_NORMAL, processes[i], ""), "");
        check_moments(1, 0, 0.5);
    }
}

static void test_easy_problem_keeps_default_steps()
{
    const process_result result =
        run_experiment(format_forward_run(STANDARD_NORMAL, "drift: -x1", ""), "");
    CHECK(count_steps() == 200);
    CHECK_CONTAINS(result.stdout_text, "steps 200 (automatic)");
}

static void test_oscillator_keeps_its_phase()
{
    run_experiment(format_forward_run("{type: gaussian, mean: [1, 0], std: 0.1}",
                                      "drift: [x2, -x1], diffusion: 0.01, t_max: 100", ""),
                   "");
    check_moments(2, cos(100), 0.02);
    check_moments(3, -sin(100), 0.02);
}

/* The forcing is 1 at every time of the default grid and at their midpoints, but its mean is 0. */
static void test_aliased_forcing_is_resolved()
{
    run_experiment(format_forward_run(STANDARD_NORMAL, "drift: cos(800*pi*t)", ""), "");
    check_moments(1, 0, 2);
}

static void test_single_trajectory_is_accurate()
{
    run_experiment("data: {type: points, values: [[1, 0]]}\n"
                   "process: {type: formula, drift: [x2, -x1], diffusion: 0, t_max: 200}\n"
                   "stages: {run: {do: simulate, direction: forward}}\n",
                   "");
    CHECK(read_dataset("run/samples").count == 2);
    /* Without spread, the limit is 1e-3 of a hundredth of the path's extent, which is 2. */
    CHECK_NEAR(read_last_value("run/mean"), -sin(200), 2e-5);
}

static void test_bridge_reaches_singular_end()
{
    run_experiment(format_forward_run(ORIGIN, "drift: (3 - x1)/(10 - t), t_max: 10",
                                      "record: {times: [5, 10]}"),
                   "");
    check_moments(0, 1.5, 2.5);
    CHECK(read_last_value("run/time") == 10);
    /* The last 1e-9 of the time is not integrated, which leaves that much variance. */
    CHECK_NEAR(read_last_value("run/mean"), 3, 1e-5);
    CHECK(read_last_value("run/variance") < 1e-8);
    CHECK(count_steps() < 1000);
}

static void test_drift_may_be_singular_at_start()
{
    run_experiment(format_forward_run(STANDARD_NORMAL, "drift: 1/sqrt(t)", ""), "");
    check_moments(1, 2, 2);
}

/* The prior is the data noised by a forward run, for which 1000 steps are unstable. */
static void test_presampler_resolves_stiff_drift()
{
    run_experiment(FORMAT("data: {type: gaussian, mean: [1], std: 0.5}\n"
                          "process: {type: formula, drift: -2500*x1, diffusion: 50}\n"
                          "model: spectral\n"
                          "stages: {run: {do: simulate, t_end: 0.99, particles: %d}}\n",
                          PARTICLE_COUNT),
                   "");
    check_moments(0, 0, 0.5);
    check_moments(1, 0, 0.5);
}

static void test_first_order_integrator_gets_enough_steps_on_linear_process()
{
    run_experiment(BROWNIAN_GAUSSIAN "  run: {do: simulate, dynamics: ode, integrator: euler,\n"
                                     "        tolerance: 1e-4, particles: 256}\n",
                   "");
    /* The exact flow halves each deviation from the mean. */
    const double *variance = read_dataset("run/variance").values;
    CHECK_NEAR(variance[1] / variance[0], 0.25, M_SQRT2 * 1e-4 * 0.25);
    CHECK(count_steps() > 200);
}

static void test_bias_of_given_steps_matches_closed_form()
{
    for (int steps = 4; steps <= 64; steps *= 4) {
        run_experiment(format_forward_run("{type: gaussian, mean: [3]}", "drift: -x1, t_max: 2",
                                          FORMAT("integrator: euler, steps: %d", steps)),
                       "");
        CHECK(count_steps() == (size_t)steps);
        const double h = 2.0 / steps, decay = pow(1 - h, steps);
        const double mean_bias = 3 * (decay - exp(-2));
        const double variance_bias =
            decay * decay + (1 - decay * decay) / (2 - h) - (1 + exp(-4)) / 2;
        /* The extrapolation leaves a higher-order term. */
        check_estimate("run/mean_bias", 1, mean_bias, 0.05 * fabs(mean_bias));
        check_estimate("run/variance_bias", 1, variance_bias, 0.05 * fabs(variance_bias));
        CHECK(read_last_value("run/mean_bias_se") < 0.2 * fabs(mean_bias));
        CHECK(read_dataset("run/mean_bias").values[0] == 0);
    }
}

static void test_bias_is_written_unless_disabled_or_undefined()
{
    const process_result result = run_experiment(
        BROWNIAN_GAUSSIAN "  exact: {do: simulate, direction: forward, particles: 100}\n"
                          "  off: {do: simulate, steps: 5, particles: 100, record: {bias: false}}\n"
                          "  chain: {do: simulate, process: {type: gaussian, steps: 10}, "
                          "particles: 100}\n",
        "");
    CHECK(read_last_value("exact/variance_bias") == 0);
    CHECK(!has_dataset("off/mean_bias") && !has_dataset("chain/mean_bias"));
    CHECK_CONTAINS(result.stdout_text, "bias");
    CHECK_CONTAINS(result.stdout_text, "model exact");
    check_rejected("data: moons\nprocess: gaussian\n"
                   "stages: {run: {do: simulate, record: {bias: true}}}\n",
                   "record.bias = true");
}

static void test_summary_has_no_z_score_for_quadratic_variation()
{
    const process_result result =
        run_experiment("data: moons\nstages: {run: {do: simulate, particles: 500}}\n", "");
    const char *line = strstr(result.stdout_text, "quadratic_variation");
    REQUIRE(line, "the summary has no quadratic_variation");
    CHECK(!strstr(FORMAT("%.*s", (int)strcspn(line, "\n"), line), " se"));
}

static void check_failure(const char *yaml, const char *expected_message)
{
    const process_result result = try_experiment(yaml, "");
    CHECK(result.status == 1);
    CHECK_CONTAINS(result.stderr_text, expected_message);
}

static void test_divergence_and_unmet_tolerance_fail_stage()
{
    check_failure(format_forward_run(STANDARD_NORMAL, "drift: x1^2, t_max: 10", ""), "t_end");
    check_failure(format_forward_run(STANDARD_NORMAL, "drift: -x1, t_max: 500", "steps: 200"),
                  "not finite");
    check_failure(format_forward_run(ORIGIN, "drift: (3 - x1)/(10 - t), t_max: 10", "steps: 200"),
                  "singular at t = 10, remove `steps`");
    /* The integral of this drift diverges, however closely the grid approaches the end. */
    check_failure(format_forward_run(ORIGIN, "drift: 1/(10 - t), t_max: 10", ""),
                  "cannot be met: with");
}

static void test_chosen_steps_are_reproducible()
{
    const char *yaml =
        "data: " ORIGIN "\nprocess: {type: formula, drift: -x1, t_max: 100}\nstages:\n"
        "  run: {do: simulate, direction: forward, particles: 1000, record: {trajectories: 2},\n"
        "        sweep: {process.t_max: [1, 200]}}\n"
        "  bridge: {do: simulate, direction: forward, particles: 1000,\n"
        "           process: {type: formula, drift: -x1/(1 - t) + 30*sin(50*t)}}\n"
        "  first: {do: simulate, direction: forward, particles: 1000}\n"
        "  second: {do: simulate, direction: forward, particles: 1000, integrator: euler}\n"
        "  claims: {do: compare, a: first, b: second}\n";
    run_experiment(yaml, "--threads 3 -o three.h5");
    run_experiment(yaml, "--threads 1");
    check_same_results("test.h5", "three.h5");
    CHECK(read_dataset("run/point_1/step_time").count >
          read_dataset("run/point_0/step_time").count);
    CHECK(read_dataset("claims/time").count == 5);
    CHECK(read_dataset("claims/distinguished").values[0] == 0);
    run_experiment(read_attribute("/", "resolved"), "-o resolved.h5");
    check_same_results("test.h5", "resolved.h5");
}

static void test_likelihood_chooses_steps_of_fixed_step_integrator()
{
    run_experiment(BROWNIAN_GAUSSIAN
                   "  chosen: {do: likelihood, integrator: euler, tolerance: 1e-4, examples: 512}\n"
                   "  given: {do: likelihood, integrator: euler, steps: 10, examples: 4096}\n",
                   "");
    /* `kl` is minus the error of the mean log-likelihood, whose standard deviation is 0.71. */
    check_estimate("chosen/kl", 0, 0, 1e-4 * 0.71);
    const double error = -read_last_value("given/kl");
    check_estimate("given/mean_log_likelihood_bias", 0, error,
                   0.05 * fabs(error) + 4 * read_last_value("given/kl_se"));
}

static void test_few_starting_points_get_default_ensemble_under_noise()
{
    run_experiment("data: " ORIGIN
                   "\nprocess: {type: ve, schedule: brownian, sigma: 1, t_max: 0.3}\n"
                   "stages: {run: {do: simulate, direction: forward, steps: 3,\n"
                   "               record: {times: [0.1, 0.2, 0.30000000000000004]}}}\n",
                   "");
    CHECK(read_dataset("run/samples").count == 100000);
    CHECK(read_last_value("run/time") == 0.3);
    check_estimate("run/variance", 2, 0.3, 0);
}

static void test_bound_accepts_data_wider_than_noise()
{
    run_experiment("data: {type: gaussian, mean: [0], std: 1e4}\nstages: {run: {do: bound}}\n", "");
    /* Decoding at 1% of the data's scale costs less than 1e-4 nats. */
    check_estimate("run/bound", 0, -0.5 * log(2 * M_PI * M_E * 1e8), 1e-4);
}

/* The training set's mean is about 0.5 from the population's, which is 0. */
static void test_error_budget_under_size_refers_to_one_distribution()
{
    run_experiment("data: {type: formula, log_density: -x1^2/2, box: [-8, 8], size: 4}\n"
                   "stages: {run: {do: error_budget, steps: 10, particles: 1000}}\n",
                   "");
    check_estimate("run/mean", 0, read_dataset("run/mean_exact").values[0], 0);
    check_estimate("run/variance", 0, read_dataset("run/variance_exact").values[0], 0);
}

SUITE(step_control, TEST(test_long_and_stiff_relaxations_reach_equilibrium),
      TEST(test_easy_problem_keeps_default_steps), TEST(test_oscillator_keeps_its_phase),
      TEST(test_aliased_forcing_is_resolved), TEST(test_single_trajectory_is_accurate),
      TEST(test_bridge_reaches_singular_end), TEST(test_drift_may_be_singular_at_start),
      TEST(test_presampler_resolves_stiff_drift),
      TEST(test_first_order_integrator_gets_enough_steps_on_linear_process),
      TEST(test_bias_of_given_steps_matches_closed_form),
      TEST(test_bias_is_written_unless_disabled_or_undefined),
      TEST(test_summary_has_no_z_score_for_quadratic_variation),
      TEST(test_divergence_and_unmet_tolerance_fail_stage),
      TEST(test_chosen_steps_are_reproducible),
      TEST(test_likelihood_chooses_steps_of_fixed_step_integrator),
      TEST(test_few_starting_points_get_default_ensemble_under_noise),
      TEST(test_bound_accepts_data_wider_than_noise),
      TEST(test_error_budget_under_size_refers_to_one_distribution))
