/* The Gaussian and binomial chains, run forward and in reverse. */
#include "harness/files.h"
#include "harness/hdf5_reader.h"
#include "harness/result_assertions.h"
#include "harness/subprocess.h"

#include <math.h>

#define NARROW_GAUSSIAN "data: {type: gaussian, mean: [2], std: 0.5}\n"

static void run_simulation(const char *problem, const char *keys)
{
    set_test_context("%s%s", problem, keys);
    run_experiment(FORMAT("%sstages:\n  s: {do: simulate, %s}\n", problem, keys), "");
}

static void check_final_moments(double mean, double variance, double relative_bias)
{
    size_t last = read_dataset("s/mean").count - 1;
    check_estimate("s/mean", last, mean, relative_bias * sqrt(variance));
    check_estimate("s/variance", last, variance, relative_bias * variance);
}

static double compute_alpha_bar(const char *schedule, int t)
{
    run_simulation(FORMAT(NARROW_GAUSSIAN "process: {type: gaussian, %s}\n", schedule),
                   FORMAT("direction: forward, particles: 16, t_end: %d", t));
    return pow(read_last_value("s/alpha"), 2);
}

static void test_schedules_match_published_alpha_bar()
{
    CHECK_NEAR(compute_alpha_bar("schedule: erase", 500), 0.5, 1e-13);
    CHECK_NEAR(compute_alpha_bar("schedule: erase", 1000), 0, 0);
    CHECK_NEAR(compute_alpha_bar("schedule: released", 1000), 9.94e-4, 5e-7);
    CHECK_NEAR(compute_alpha_bar("schedule: linear", 1000), 4.04e-5, 5e-8);
    CHECK_NEAR(compute_alpha_bar("schedule: cosine", 500), 0.49384, 1e-5);
    CHECK_NEAR(compute_alpha_bar("schedule: [0.1, 0.5]", 2), 0.45, 1e-15);
    CHECK_NEAR(compute_alpha_bar("schedule: geometric, steps: 3, beta_1: 0.01, beta_max: 0.25", 3),
               0.99 * 0.95 * 0.75, 1e-15);
}

/* `erase` ends with no signal, and `cosine` starts with almost no noise. */
static void test_every_schedule_recovers_data_moments()
{
    static const char *const schedules[] = {"erase", "released", "linear", "cosine",
                                            "cosine, steps: 250"};
    for (size_t i = 0; i < sizeof schedules / sizeof *schedules; i++) {
        run_simulation(
            FORMAT(NARROW_GAUSSIAN "process: {type: gaussian, schedule: %s}\n", schedules[i]),
            "particles: 4000");
        check_final_moments(2, 0.25, 0.01); /* the last step adds about 2 beta_1 */
    }
}

static void test_default_schedule_handles_any_data_scale()
{
    static const double cases[][2] = {{5, 1}, {0, 0.01}, {0, 100}};
    for (size_t i = 0; i < sizeof cases / sizeof *cases; i++) {
        run_simulation(FORMAT("data: {type: gaussian, mean: [%g], std: %g}\n"
                              "process: {type: gaussian, steps: 50}\n",
                              cases[i][0], cases[i][1]),
                       "particles: 1e5");
        check_final_moments(cases[i][0], pow(cases[i][1], 2), 0.003);
    }
}

/* From x_2 = 1 under beta = (0.2, 0.5), with data N(0, 4): the variances are 3.4 and 2.2 at steps
 * 1 and 2, and x_1 has the mean sqrt(0.5) 3.4 / 2.2. */
static void test_ancestral_variance_options_match_closed_form()
{
    static const char problem[] =
        "data: {type: gaussian, mean: [0], std: 2}\n"
        "process: {type: gaussian, schedule: [0.2, 0.5], decoder: forward}\n";
    static const char *const names[] = {"model", "beta", "posterior"};
    const double variances[] = {0.5 * 3.4 / 2.2, 0.5, 0.5 * 0.2 / 0.6};
    for (size_t i = 0; i < sizeof names / sizeof *names; i++) {
        run_simulation(problem, FORMAT("start: {type: points, values: [1]}, particles: 1e5, "
                                       "integrator: {type: ancestral, variance: %s}",
                                       names[i]));
        check_final_moments(sqrt(0.8 * 0.5) * 3.4 / 2.2, 0.8 * variances[i] + 0.2, 0);
    }
}

/* Moment matching preserves each coordinate's mean and variance for any number of steps. */
static void test_exact_kernel_preserves_mixture_moments_over_one_step()
{
    run_simulation("data: {type: mixture, means: [[-2, 0], [1, 1]], weights: [1, 3], covariances: "
                   "[[[0.5, 0.2], [0.2, 0.3]], [[0.2, -0.1], [-0.1, 0.6]]]}\n"
                   "process: {type: gaussian, schedule: [0.01, 0.6]}\n",
                   "prior: exact, t_end: 1, particles: 2e5");
    dataset mean = read_dataset("s/mean_exact");
    dataset variance = read_dataset("s/variance_exact");
    for (size_t i = 0; i < mean.count; i++) {
        check_estimate("s/mean", i, mean.values[i], 0);
        check_estimate("s/variance", i, variance.values[i], 0);
    }
}

static void test_samplers_can_skip_chain_steps()
{
    static const char *const keys[] = {"integrator: ddim", "integrator: dpmpp", "dynamics: ode",
                                       "integrator: unipc", "integrator: ancestral"};
    for (size_t i = 0; i < sizeof keys / sizeof *keys; i++) {
        run_simulation(NARROW_GAUSSIAN "process: {type: gaussian, schedule: cosine}\n",
                       FORMAT("%s, steps: 200, particles: 4000", keys[i]));
        check_final_moments(2, 0.25, 0.05); /* first order */
    }
}

static void test_binomial_forward_process_reaches_base_rate()
{
    run_simulation("data: {type: points, values: [1]}\n"
                   "process: {type: binomial, steps: 10, base_rate: 0.3}\n",
                   "direction: forward, particles: 2e4, record: {times: [0, 5, 10]}");
    check_estimate("s/mean", 1, 0.65, 0);
    check_estimate("s/mean", 2, 0.3, 0);
}

static void test_binomial_reverse_process_samples_heartbeats()
{
    enum { LENGTH = 20, PERIOD = 5, PARTICLE_COUNT = 500 };
    run_simulation("data: heartbeat\nprocess: binomial\n", FORMAT("particles: %d", PARTICLE_COUNT));
    dataset samples = read_dataset("s/samples");
    double phase_counts[PERIOD] = {};
    for (const double *x = samples.values; x < samples.values + samples.count; x += LENGTH)
        for (size_t phase = 0; phase < PERIOD; phase++) {
            bool is_match = true;
            for (size_t i = 0; i < LENGTH; i++)
                is_match &= x[i] == (i % PERIOD == phase);
            phase_counts[phase] += is_match;
        }
    for (size_t phase = 0; phase < PERIOD; phase++)
        CHECK_NEAR(phase_counts[phase], PARTICLE_COUNT * 0.2, 5 * sqrt(PARTICLE_COUNT * 0.2 * 0.8));
}

static void test_unsupported_configurations_are_rejected()
{
    static const char *const cases[][4] = {
        {"heartbeat", "{type: binomial, schedule: learned}", "",
         "bits are not differentiable in beta"},
        {"moons", "binomial", "", "not all 0 and 1"},
        {"{type: points, values: [0]}", "binomial", "", "base_rate"},
        {"moons", "{type: gaussian, schedule: [0.1, 1, 0.5]}", "", "beta is 1 at step 2"},
        {"moons", "{type: gaussian, schedule: [0.1], steps: 2}", "", "lists 1 steps"},
        {"moons", "{type: gaussian, schedule: erase, beta_1: 0.1}", "", "takes no beta_1"},
        {"moons", "{type: gaussian, schedule: erse}", "", "erase"},
        {"moons", "{type: gaussian, decoder: discretized}", "", "use `decoder: model`"},
        {"moons", "gaussian", "rotation: 1", "rotation = 1 needs continuous time"},
        {"moons", "vp", "integrator: ancestral", "ddim"},
        {"heartbeat", "binomial", "steps: 10", "all 1000 steps"},
        {"heartbeat", "binomial", "integrator: ddim", "ancestral"},
        {"heartbeat", "binomial", "integrator: {type: ancestral, variance: beta}",
         "variance = beta needs a score"},
        {"heartbeat", "binomial", "model: wiener", "assumes Gaussian noise"},
    };
    for (size_t i = 0; i < sizeof cases / sizeof *cases; i++)
        check_rejected(FORMAT("data: %s\nprocess: %s\nstages: {s: {do: simulate, %s}}\n",
                              cases[i][0], cases[i][1], cases[i][2]),
                       cases[i][3]);
}

static void test_model_decoder_returns_rows_of_finite_set()
{
    run_simulation("data: {type: points, values: [[1, 0, 0, 1, 1, 0, 1, 0]]}\n"
                   "process: {type: binomial, steps: 10}\n",
                   "particles: 1000");
    const dataset bits = read_dataset("s/samples");
    for (size_t i = 0; i < bits.count; i++)
        CHECK_NEAR(bits.values[i], "10011010"[i % 8] - '0', 0);

    run_simulation("data: {type: points, values: [[-1], [1]]}\n"
                   "process: {type: gaussian, steps: 50, beta_1: 1e-3}\n",
                   "particles: 1000");
    const dataset points = read_dataset("s/samples");
    for (size_t i = 0; i < points.count; i++) /* the variance floor is 1e-12 beta_1 */
        CHECK_NEAR(fabs(points.values[i]), 1, 1e-6);
}

/* The reconstruction term of an exact model is minus the entropy of x_0 given x_1. */
static void test_model_decoder_bound_matches_posterior_entropy()
{
    run_experiment(NARROW_GAUSSIAN "process: {type: gaussian, schedule: [0.2, 0.5, 1]}\n"
                                   "stages: {b: {do: bound}}\n",
                   "");
    const double variance = 1 / (1 / 0.25 + 0.8 / 0.2);
    check_estimate("b/reconstruction_term", 0, -log(2 * M_PI * M_E * variance) / 2, 0);
}

/* After one step that erases the signal, `wiener` predicts the fitted Gaussian. */
static void test_discretized_decoder_integrates_over_bins()
{
    write_text("counts.csv", "count\n2\n4\n2\n4\n");
    run_experiment("data: {type: file, path: counts.csv, test_path: counts.csv, dequantize: true}\n"
                   "process: {type: gaussian, schedule: [1]}\nmodel: wiener\n"
                   "stages: {b: {do: bound}, s: {do: simulate, particles: 4000}}\n",
                   "");
    const double std = sqrt(1 + 1.0 / 12);
    const double probability = (erf(1.5 / std / M_SQRT2) - erf(0.5 / std / M_SQRT2)) / 2;
    CHECK_NEAR(read_last_value("b/bits_per_dim"), -log2(probability), 1e-9);
    const dataset samples = read_dataset("s/samples");
    double frequency = 0;
    for (size_t i = 0; i < samples.count; i++)
        frequency += (fabs(samples.values[i] - 4) < 1e-9) / (double)samples.count;
    CHECK_NEAR(frequency, probability, 5 * sqrt(probability / 4000));
}

SUITE(chains, TEST(test_model_decoder_returns_rows_of_finite_set),
      TEST(test_model_decoder_bound_matches_posterior_entropy),
      TEST(test_discretized_decoder_integrates_over_bins),
      TEST(test_schedules_match_published_alpha_bar),
      TEST(test_every_schedule_recovers_data_moments),
      TEST(test_default_schedule_handles_any_data_scale),
      TEST(test_ancestral_variance_options_match_closed_form),
      TEST(test_exact_kernel_preserves_mixture_moments_over_one_step),
      TEST(test_samplers_can_skip_chain_steps),
      TEST(test_binomial_forward_process_reaches_base_rate),
      TEST(test_binomial_reverse_process_samples_heartbeats),
      TEST(test_unsupported_configurations_are_rejected))
