#include "harness/files.h"
#include "harness/hdf5_reader.h"
#include "harness/result_assertions.h"
#include "harness/subprocess.h"

#include <math.h>

#define BROWNIAN_EXAMPLE                                                                           \
    "data: {type: gaussian, mean: [2], std: 1}\n"                                                  \
    "process: {type: ve, schedule: brownian, sigma: 1, t_max: 3}\n"
#define CORRELATED_GAUSSIAN                                                                        \
    "data: {type: gaussian, mean: [1, -1], covariance: [[1, 0.9], [0.9, 1]]}\n"
#define PRECISE_INTEGRATOR "integrator: {type: dopri5, rtol: 1e-10}"

static void run_likelihood(const char *problem, const char *keys)
{
    run_experiment(FORMAT("%sstages:\n  s: {do: likelihood, %s}\n", problem, keys), "");
}

static double compute_normal_log_density(double x, double mean, double variance)
{
    return -(pow(x - mean, 2) / variance + log(2 * M_PI * variance)) / 2;
}

static void check_matches_exact(double tolerance)
{
    dataset computed = read_dataset("s/log_likelihood");
    dataset exact = read_dataset("s/log_likelihood_exact");
    for (size_t i = 0; i < computed.count; i++)
        CHECK_NEAR(computed.values[i], exact.values[i], tolerance);
}

static void test_each_term_matches_closed_form()
{
    run_likelihood(BROWNIAN_EXAMPLE, "start: {type: points, values: [[3]]}, " PRECISE_INTEGRATOR);
    CHECK_NEAR(read_last_value("s/latent"), 4, 1e-8);
    CHECK_NEAR(read_last_value("s/log_density_change"), -M_LN2, 1e-8);
    CHECK_NEAR(read_last_value("s/prior_log_density"), compute_normal_log_density(4, 2, 4), 1e-8);
    CHECK_NEAR(read_last_value("s/log_jacobian"), 0, 0);
    CHECK_NEAR(read_last_value("s/log_likelihood"), compute_normal_log_density(3, 2, 1), 1e-8);
    CHECK_NEAR(read_last_value("s/log_likelihood_exact"), compute_normal_log_density(3, 2, 1),
               1e-14);
}

static void test_biased_score_gives_closed_form_density()
{
    static const double points[] = {0, 2, 3.5};
    run_likelihood(BROWNIAN_EXAMPLE "model: {type: perturbed, base: exact, bias: 0.1}\n",
                   "start: {type: points, values: [[0], [2], [3.5]]}, " PRECISE_INTEGRATOR);
    dataset computed = read_dataset("s/log_likelihood");
    for (size_t i = 0; i < sizeof points / sizeof *points; i++)
        CHECK_NEAR(computed.values[i], compute_normal_log_density(points[i], 2, pow(4, -0.1)),
                   1e-8);
}

/* The ODE maps the standard prior N(0, 3) to N(1, 0.75). */
static void test_likelihood_depends_on_prior()
{
    run_likelihood(BROWNIAN_EXAMPLE, "start: {type: points, values: [[3]]}, sweep: {prior: "
                                     "[standard, matched]}, " PRECISE_INTEGRATOR);
    dataset computed = read_dataset("s/log_likelihood");
    CHECK_NEAR(computed.values[0], compute_normal_log_density(3, 1, 0.75), 1e-8);
    CHECK_NEAR(computed.values[1], compute_normal_log_density(3, 2, 1), 1e-8);

    run_likelihood(BROWNIAN_EXAMPLE, "prior: standard");
    check_estimate("s/kl", 0, (2 / 0.75 - 1 + log(0.75)) / 2, 0);
}

static void test_mixture_density_is_exact_on_every_process()
{
    const char *data =
        "data: {type: mixture, means: [[-2, 0], [1, 1], [1, -2]], std: [0.2, 0.5, 1],"
        " weights: [0.2, 0.3, 0.5]}\nprocess: vp\n";
    const char *sweep = "examples: 100, sweep: {process: [vp, sub_vp, flow, ve, {type: ve, "
                        "schedule: edm}, {type: vp, schedule: cosine}]}";
    run_likelihood(data, FORMAT("%s, " PRECISE_INTEGRATOR, sweep));
    check_matches_exact(1e-6);
    /* The default tolerance holds for each of some tens of steps. */
    run_likelihood(data, sweep);
    check_matches_exact(1e-3);
    run_likelihood(data, FORMAT("%s, integrator: rk4", sweep));
    check_matches_exact(1e-3);
}

static void test_defaults_handle_any_data_scale()
{
    run_likelihood(
        CORRELATED_GAUSSIAN "process: vp\n",
        "examples: 50, sweep: {data: [{type: gaussian, mean: 5, std: 0.001}, {type: gaussian,"
        " mean: 0, std: 1000}, {type: gaussian, mean: 1e5, std: 1}]}");
    check_matches_exact(1e-3);
}

/* The exact denoiser of one point starts at t_min = 0.001, where this flow has moved it by 0.1. */
static void test_examples_are_scaled_by_alpha_at_t_min()
{
    const char *problem = "data: {type: points, values: [[100]]}\nprocess: flow\n";
    run_likelihood(problem, PRECISE_INTEGRATOR);
    CHECK_NEAR(read_last_value("s/log_likelihood"),
               compute_normal_log_density(100, 100, pow(0.001 / 0.999, 2)), 1e-5);
    run_likelihood(problem, "t_min: 0.001, " PRECISE_INTEGRATOR);
    CHECK_NEAR(read_last_value("s/log_likelihood"), compute_normal_log_density(100, 99.9, 1e-6),
               1e-2);
}

static void test_velocity_network_is_normalizing_flow()
{
    run_experiment(CORRELATED_GAUSSIAN
                   "process: flow\nstages:\n"
                   "  fit: {do: train, model: {type: mlp, hidden: [16]}, objective: "
                   "flow_matching, iterations: 400}\n"
                   "  s: {do: likelihood, examples: 500}\n",
                   "");
    /* Ignoring the correlation would cost 0.83 nats, and the KL divergence is nonnegative. */
    check_estimate("s/kl", 0, 0.025, 0.025);
}

static void test_hutchinson_standard_error_is_calibrated()
{
    run_likelihood(CORRELATED_GAUSSIAN "process: vp\n", "examples: 200, " PRECISE_INTEGRATOR);
    check_matches_exact(1e-7);
    CHECK(!has_dataset("s/log_likelihood_se"));

    /* A Rademacher probe's error is ± twice the off-diagonal element of log(covariance) / 2. */
    const double probe_std = log(1.9 / 0.1) / 2;
    for (int probe_count = 4; probe_count <= 64; probe_count *= 4) {
        set_test_context("%d probes", probe_count);
        run_likelihood(CORRELATED_GAUSSIAN "process: vp\n",
                       FORMAT("examples: 1000, divergence: hutchinson, probes: %d", probe_count));
        dataset computed = read_dataset("s/log_likelihood");
        dataset exact = read_dataset("s/log_likelihood_exact");
        dataset se = read_dataset("s/log_likelihood_se");
        double reported_variance = 0;
        double actual_variance = 0;
        for (size_t i = 0; i < computed.count; i++) {
            reported_variance += pow(se.values[i], 2) / computed.count;
            actual_variance += pow(computed.values[i] - exact.values[i], 2) / computed.count;
        }
        /* Five standard errors of a root mean square over the examples. */
        double expected = probe_std / sqrt(probe_count);
        CHECK_NEAR(sqrt(reported_variance), expected, 5 * expected / sqrt(2.0 * computed.count));
        CHECK_NEAR(sqrt(actual_variance), expected, 5 * expected / sqrt(2.0 * computed.count));
    }
}

/* Writes one-pixel images that take each of `count` evenly spaced gray levels equally often. */
static void write_levels(const char *name, int count)
{
    enum { IMAGE_COUNT = 4096, HEADER_SIZE = 16 };
    unsigned char idx[HEADER_SIZE + IMAGE_COUNT] = {0, 0, 8, 3, 0, 0, IMAGE_COUNT / 256, 0, 0, 0,
                                                    0, 1, 0, 0, 0, 1};
    for (int i = 0; i < IMAGE_COUNT; i++)
        idx[HEADER_SIZE + i] = i % count * (255 / (count - 1));
    write_bytes(name, idx, sizeof idx);
}

static void test_bits_per_dim_matches_quantization_levels()
{
    /* The KL divergence of a uniform density from its best Gaussian fit, in bits. */
    const double excess = log2(2 * M_PI * M_E / 12) / 2;
    for (int levels = 16; levels <= 256; levels *= 16) {
        set_test_context("%d levels", levels);
        write_levels("levels.idx", levels);
        run_likelihood("data: {type: file, path: levels.idx, test_path: levels.idx}\n"
                       "process: vp\nmodel: wiener\n",
                       "sweep: {data.standardize: [false, true]}");
        /* The levels are equally frequent, so only the dequantization noise is random. */
        for (size_t i = 0; i < 2; i++)
            CHECK_NEAR(read_dataset("s/bits_per_dim").values[i], log2(levels) + excess, 0.005);
        CHECK_NEAR(read_last_value("s/log_likelihood"),
                   read_last_value("s/prior_log_density") -
                       read_last_value("s/log_density_change") + read_last_value("s/log_jacobian"),
                   1e-12);
    }
}

static void test_noiseless_flow_needs_no_model()
{
    run_likelihood(
        "data: {type: gaussian, mean: [2], std: 1}\n"
        "process: {type: formula, drift: (x1 - 2) / (2 * (1 + t)), diffusion: 0, t_max: 3}\n",
        "examples: 20");
    check_matches_exact(1e-4);
}

static void test_nonlinear_drift_gives_data_density()
{
    run_likelihood("data: {type: gaussian, mean: [0.5], std: 0.5}\nmodel: spectral\n"
                   "process: {type: formula, drift: x1 - x1^3, diffusion: 1, t_max: 1}\n",
                   "examples: 50");
    check_matches_exact(1e-3);
}

static void test_unsupported_configurations_are_rejected()
{
    check_rejected(CORRELATED_GAUSSIAN
                   "process: {type: gaussian, steps: 10}\nstages: {s: {do: likelihood}}\n",
                   "do: bound");
    check_rejected(BROWNIAN_EXAMPLE "stages: {s: {do: likelihood, integrator: dpmpp}}\n",
                   "log-density");
    check_rejected(BROWNIAN_EXAMPLE "stages: {s: {do: likelihood, divergence: exact, probes: 3}}\n",
                   "probes = 3 cannot be combined with divergence = exact");
}

SUITE(likelihood, TEST(test_each_term_matches_closed_form),
      TEST(test_biased_score_gives_closed_form_density), TEST(test_likelihood_depends_on_prior),
      TEST(test_mixture_density_is_exact_on_every_process),
      TEST(test_defaults_handle_any_data_scale), TEST(test_examples_are_scaled_by_alpha_at_t_min),
      TEST(test_velocity_network_is_normalizing_flow),
      TEST(test_hutchinson_standard_error_is_calibrated),
      TEST(test_bits_per_dim_matches_quantization_levels), TEST(test_noiseless_flow_needs_no_model),
      TEST(test_nonlinear_drift_gives_data_density),
      TEST(test_unsupported_configurations_are_rejected))
