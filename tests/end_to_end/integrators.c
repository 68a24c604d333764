/* Integrator properties other than order: singular endpoints, uneven grids, agreement with the
 * published formulas, and regression cases from other implementations. */
#include "harness/hdf5_reader.h"
#include "harness/result_assertions.h"
#include "harness/subprocess.h"

#include <math.h>

#define UNIT_GAUSSIAN_EDM                                                                          \
    "data: {type: gaussian, mean: 0, std: 1}\nprocess: {type: ve, schedule: edm}\n"
#define TWO_MODES "data: {type: mixture, means: [[-1, 0], [1.5, 1]], std: 0.4}\n"

static void run_simulation(const char *problem, const char *keys)
{
    run_experiment(FORMAT("%sstages:\n  s: {do: simulate, %s}\n", problem, keys), "");
}

/* Checks each element of an estimate against its exact value, allowing for `relative_bias`. */
static void check_against_exact(const char *path, double relative_bias)
{
    dataset exact = read_dataset(FORMAT("%s_exact", path));
    for (size_t i = 0; i < exact.count; i++)
        check_estimate(path, i, exact.values[i], relative_bias * fabs(exact.values[i]));
}

static void test_multistep_methods_converge_to_point_mass()
{
    static const char *const processes[] = {"vp", "flow", "{type: ve, schedule: edm}"};
    for (size_t i = 0; i < sizeof processes / sizeof *processes; i++) {
        set_test_context("%s", processes[i]);
        run_simulation(
            FORMAT("data: {type: points, values: [[0.7]]}\nprocess: %s\n", processes[i]),
            "particles: 4, final_denoise: true, sweep: {integrator: [{type: dpmpp, order: 1},"
            " dpmpp, {type: dpmpp, order: 3}, {type: unipc, order: 1}, unipc,"
            " {type: unipc, order: 3}], steps: [1, 2, 3, 4, 5, 6, 7, 8, 9, 10, 11, 12, 13,"
            " 14, 15, 16, 17, 18, 19, 20]}");
        dataset samples = read_dataset("s/samples");
        CHECK(samples.count == 6 * 20 * 4);
        for (size_t j = 0; j < samples.count; j++)
            CHECK_NEAR(samples.values[j], 0.7, 1e-14);
    }
}

static void test_final_denoise_is_applied_and_recorded()
{
    const char *keys =
        "t_end: 0.1, integrator: exact, steps: 1, particles: 2e6, record: {samples: 0}";
    run_simulation(UNIT_GAUSSIAN_EDM, keys);
    check_estimate("s/variance", 1, 1.01, 0);
    CHECK_CONTAINS(read_attribute("s", "settings"), "final_denoise: false");

    run_simulation(UNIT_GAUSSIAN_EDM, FORMAT("%s, final_denoise: true", keys));
    check_estimate("s/variance", 1, 1 / 1.01, 0);
    CHECK_CONTAINS(read_attribute("s", "settings"), "final_denoise: true");
}

static void test_decay_is_independent_of_time_scale()
{
    static const double time_constants[] = {1, 1e-11, 1e6};
    for (size_t i = 0; i < sizeof time_constants / sizeof *time_constants; i++) {
        set_test_context("time constant %g", time_constants[i]);
        run_simulation(
            FORMAT("data: {type: points, values: [[1]]}\nprocess: {type: formula, drift: "
                   "\"-x1 / %g\", diffusion: 0, t_max: %g}\n",
                   time_constants[i], time_constants[i]),
            "direction: forward, steps: 1000, sweep: {integrator: [euler, dopri5]}");
        dataset final_states = read_dataset("s/samples");
        CHECK_NEAR(final_states.values[0], pow(0.999, 1000), 1e-12);
        CHECK_NEAR(final_states.values[1], exp(-1), 1e-12);
    }
}

static void test_particle_result_is_independent_of_ensemble_size_and_threads()
{
    static const char *const integrators[] = {"predictor_corrector", "dopri5",
                                              "{type: edm, churn: 5}"};
    static const int thread_counts[] = {1, 2, 7};
    enum { CHECKED_INDEX = 7 * 2 };
    for (size_t i = 0; i < sizeof integrators / sizeof *integrators; i++) {
        set_test_context("%s", integrators[i]);
        const char *yaml =
            FORMAT(TWO_MODES "process: vp\nstages:\n"
                             "  s: {do: simulate, integrator: %s, steps: 10, particles: 8}\n",
                   integrators[i]);
        run_experiment(yaml, "--threads 1");
        dataset small_ensemble = read_dataset("s/samples");
        for (size_t j = 0; j < sizeof thread_counts / sizeof *thread_counts; j++) {
            run_experiment(yaml,
                           FORMAT("--set stages.s.particles=1001 --threads %d", thread_counts[j]));
            dataset large_ensemble = read_dataset("s/samples");
            CHECK(large_ensemble.values[CHECKED_INDEX] == small_ensemble.values[CHECKED_INDEX]);
            CHECK(large_ensemble.values[CHECKED_INDEX + 1] ==
                  small_ensemble.values[CHECKED_INDEX + 1]);
        }
    }
}

/* Reference implementations of the published algorithms, for N(0, 1) with sigma = t. */
static const double sigmas[] = {10, 4, 2.5, 1, 0.3, 0};
enum { STEP_COUNT = 5 };

static double denoise_gaussian(double x, double sigma)
{
    return x / (1 + sigma * sigma);
}

static double run_reference_dpmpp(double x)
{
    double previous = 0;
    for (int i = 0; i < STEP_COUNT; i++) {
        double clean = denoise_gaussian(x, sigmas[i]);
        double h = log(sigmas[i] / sigmas[i + 1]);
        double weight = i > 0 && isfinite(h) ? h / log(sigmas[i - 1] / sigmas[i]) / 2 : 0;
        x = sigmas[i + 1] / sigmas[i] * x - expm1(-h) * ((1 + weight) * clean - weight * previous);
        previous = clean;
    }
    return x;
}

static double run_reference_first_order_unipc(double x)
{
    double clean = denoise_gaussian(x, sigmas[0]);
    for (int i = 0; i < STEP_COUNT; i++) {
        double ratio = sigmas[i + 1] / sigmas[i];
        x = ratio * x + (1 - ratio) * clean;
        double next = denoise_gaussian(x, sigmas[i + 1]);
        x += i + 1 < STEP_COUNT ? (1 - ratio) * (next - clean) / 2 : 0;
        clean = next;
    }
    return x;
}

static double run_reference_edm(double x)
{
    for (int i = 0; i < STEP_COUNT; i++) {
        double h = sigmas[i + 1] - sigmas[i];
        double derivative = (x - denoise_gaussian(x, sigmas[i])) / sigmas[i];
        double predicted = x + h * derivative;
        x = sigmas[i + 1] > 0
                ? x + h *
                          (derivative + (predicted - denoise_gaussian(predicted, sigmas[i + 1])) /
                                            sigmas[i + 1]) /
                          2
                : predicted;
    }
    return x;
}

static void test_steps_match_published_algorithms()
{
    run_simulation(
        UNIT_GAUSSIAN_EDM,
        "dynamics: ode, grid: [10, 4, 2.5, 1, 0.3, 0], start: {type: points, values: [[7]]},"
        " sweep: {integrator: [dpmpp, {type: unipc, order: 1}, edm]}");
    dataset final_states = read_dataset("s/samples");
    CHECK_NEAR(final_states.values[0], run_reference_dpmpp(7), 1e-14);
    CHECK_NEAR(final_states.values[1], run_reference_first_order_unipc(7), 1e-14);
    CHECK_NEAR(final_states.values[2], run_reference_edm(7), 1e-14);
}

static void test_ddim_with_eta_one_equals_first_order_dpmpp()
{
    run_simulation(TWO_MODES "process: flow\n",
                   "steps: 7, particles: 16,"
                   " sweep: {integrator: [{type: ddim, eta: 1}, {type: dpmpp, order: 1}]}");
    dataset final_states = read_dataset("s/samples");
    for (size_t i = 0; i < final_states.count / 2; i++)
        CHECK_NEAR(final_states.values[i], final_states.values[final_states.count / 2 + i], 1e-12);
}

static void test_exact_integrator_handles_singular_endpoints()
{
    const char *problem =
        "data: {type: gaussian, mean: [5, -1], covariance: [[4, 1.8], [1.8, 1]]}\n"
        "process: flow\n";
    run_simulation(problem,
                   "integrator: exact, grid: [0, 0.3, 1], particles: 2e4, record: {times: [0, "
                   "0.3, 1]}, sweep: {stochasticity: [0, 0.5, 1, 2]}");
    check_against_exact("s/mean", 0);
    check_against_exact("s/variance", 0);
    run_simulation(problem,
                   "direction: forward, integrator: exact, grid: [0, 0.3, 1], particles: 2e4, "
                   "record: {times: [0, 0.3, 1]}, sweep: {stochasticity: [0, 0.5, 1, 2]}");
    check_against_exact("s/mean", 0);
    check_against_exact("s/variance", 0);
    check_rejected(TWO_MODES "process: vp\nstages: {s: {do: simulate, integrator: exact}}\n",
                   "the model has 2 Gaussian components");
}

static void test_exponential_methods_handle_singular_endpoints()
{
    static const char *const processes[] = {"flow", "{type: vp, schedule: cosine}"};
    for (size_t i = 0; i < 2 * sizeof processes / sizeof *processes; i++) {
        const char *direction = i % 2 ? "forward" : "reverse";
        set_test_context("%s %s", direction, processes[i / 2]);
        const char *problem =
            FORMAT("data: {type: gaussian, mean: 2, std: 0.5}\nprocess: %s\n", processes[i / 2]);
        run_simulation(problem,
                       FORMAT("direction: %s, dynamics: ode, grid: log_snr, start: {type: points, "
                              "values: [[1]]}, sweep: {integrator: [dpmpp, {type: dpmpp, order: "
                              "3}, unipc, {type: unipc, order: 3}, edm]}",
                              direction));
        dataset final_states = read_dataset("s/samples");
        /* The flow preserves the z-score; 200 second-order steps have a relative error near
         * 1e-3. */
        for (size_t j = 0; j < final_states.count; j++)
            CHECK_NEAR(final_states.values[j], i % 2 ? -2 : 2.5, 3e-3);

        run_simulation(problem,
                       FORMAT("direction: %s, grid: log_snr, particles: 1e4, stochasticity: 0.5, "
                              "sweep: {integrator: [dpmpp, {type: dpmpp, order: 3}]}",
                              direction));
        check_against_exact("s/variance", 0);
    }
}

static void test_tiny_steps_in_uneven_grid_preserve_accuracy()
{
    const char *grid = "0";
    for (int i = 0; i < 100; i++) {
        double sigma = 0.01 * pow(1.09, i);
        grid = FORMAT("%s, %.17g, %.17g", grid, sigma, sigma * (1 + 1e-13));
    }
    run_simulation(
        UNIT_GAUSSIAN_EDM,
        FORMAT("dynamics: ode, grid: [%s, 52], start: {type: points, values: [[52]]}, sweep: "
               "{integrator: [dpmpp, {type: dpmpp, order: 3}, unipc, {type: unipc, order: 3}]}",
               grid));
    dataset final_states = read_dataset("s/samples");
    /* First-order steps of this length would have an error of 0.02. */
    for (size_t i = 0; i < final_states.count; i++)
        CHECK_NEAR(final_states.values[i], 52 / hypot(1, 52), 2e-3);

    run_simulation(UNIT_GAUSSIAN_EDM,
                   FORMAT("grid: [%s], particles: 5e4, integrator: dpmpp", grid));
    check_against_exact("s/variance", 0);
}

static void test_churn_and_corrector_preserve_marginals()
{
    run_simulation(
        TWO_MODES "process: vp\n",
        "particles: 2e4, steps: 100, record: {times: [0, 0.1, 0.3]}, sweep: {integrator: ["
        "{type: edm, churn: 20}, {type: edm, churn: 80, churn_min: 0.2, churn_max: 3},"
        "{type: predictor_corrector, predictor: heun, corrections: 2}]}");
    check_against_exact("s/mean", 0);
    check_against_exact("s/variance", 0.01);
    check_rejected(TWO_MODES "process: vp\nstages: {s: {do: likelihood, integrator: "
                             "{type: predictor_corrector, predictor: heun}}}\n",
                   "log-density");
}

/* The ODE propagates an error in the initial distribution; the corrector and churn damp it. */
static void test_churn_and_corrector_correct_wrong_initial_distribution()
{
    run_simulation(
        UNIT_GAUSSIAN_EDM,
        "t_start: 5, steps: 100, particles: 4000, start: {type: gaussian, mean: 5, std: 5.1},"
        " sweep: {integrator: [edm, {type: edm, churn: 30},"
        " {type: predictor_corrector, predictor: edm, snr: 0.3}]}");
    check_estimate("s/mean", 1, 5 / sqrt(26), 0);
    check_estimate("s/mean", 3, 0, 0.01);
    check_estimate("s/mean", 5, 0, 0.01);
}

static void test_adaptive_error_scales_with_tolerance()
{
    static const double tolerances[] = {1e-4, 1e-7, 1e-10};
    run_simulation(UNIT_GAUSSIAN_EDM, "start: {type: points, values: [[80]]}, integrator: dopri5, "
                                      "sweep: {integrator.rtol: [1e-4, 1e-7, 1e-10]}");
    dataset final_states = read_dataset("s/samples");
    dataset evaluations = read_dataset("s/evaluations");
    for (size_t i = 0; i < sizeof tolerances / sizeof *tolerances; i++) {
        /* The tolerance is for one step, of which there are tens. */
        CHECK_NEAR(final_states.values[i], 80 / hypot(1, 80), 10 * tolerances[i]);
        CHECK(fmod(evaluations.values[i], 6) == 1);
    }
    /* At fifth order, a thousandth of the error costs at most four times the steps. */
    CHECK(evaluations.values[2] <= 4 * evaluations.values[1]);
}

static void test_stalled_particle_is_reported()
{
    process_result run =
        try_experiment("data: {type: points, values: [[0.1], [2]]}\n"
                       "process: {type: formula, drift: x1^2, diffusion: 0, t_max: 1}\n"
                       "stages: {s: {do: simulate, direction: forward, integrator: dopri5}}\n",
                       "");
    CHECK(run.status == UND_FAILED);
    CHECK_CONTAINS(run.stderr_text, "stalled at t = 0.5");
    CHECK_CONTAINS(run.stderr_text, "particle 1");
}

SUITE(integrators, TEST(test_multistep_methods_converge_to_point_mass),
      TEST(test_final_denoise_is_applied_and_recorded),
      TEST(test_decay_is_independent_of_time_scale),
      TEST(test_particle_result_is_independent_of_ensemble_size_and_threads),
      TEST(test_steps_match_published_algorithms),
      TEST(test_ddim_with_eta_one_equals_first_order_dpmpp),
      TEST(test_exact_integrator_handles_singular_endpoints),
      TEST(test_exponential_methods_handle_singular_endpoints),
      TEST(test_tiny_steps_in_uneven_grid_preserve_accuracy),
      TEST(test_churn_and_corrector_preserve_marginals),
      TEST(test_churn_and_corrector_correct_wrong_initial_distribution),
      TEST(test_adaptive_error_scales_with_tolerance), TEST(test_stalled_particle_is_reported))
