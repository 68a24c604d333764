#include "harness/hdf5_reader.h"
#include "harness/result_assertions.h"
#include "harness/subprocess.h"

#include <math.h>

#define OBSERVED_AT_ONE "type: denoise, observed: {type: points, values: [[1]]}"
#define HEARTBEAT                                                                                  \
    "data: {type: heartbeat, length: 6, period: 3}\nprocess: {type: binomial, steps: 100}\n"

static void run_guided_simulation(const char *problem, const char *guide, int particles)
{
    set_test_context("%s", guide);
    run_experiment(FORMAT("%sstages:\n  s: {do: simulate, guide: {%s}, particles: %d}\n", problem,
                          guide, particles),
                   "--threads 1");
}

static void check_gaussian(int steps, const char *guide, int particles, double mean,
                           double variance)
{
    const double rounding_error = 5e-4; /* of the three-digit expected values */
    run_guided_simulation(
        FORMAT("data: gaussian\nprocess: {type: gaussian, schedule: erase, steps: %d}\n", steps),
        guide, particles);
    check_estimate("s/mean", 1, mean, rounding_error);
    check_estimate("s/variance", 1, variance, rounding_error);
}

/* The values follow from the recursion for a Gaussian's mean and variance. */
static void test_paper_method_has_known_posterior_bias()
{
    check_gaussian(1000, OBSERVED_AT_ONE ", std: 1, method: paper", 20000, 0.667, 0.334);
    check_gaussian(1000, OBSERVED_AT_ONE ", std: 1, method: paper, ramp: true", 20000, 0.461,
                   0.433);
    check_gaussian(1000, "type: formula, log_r: -(x1 - 1)^2 / 2, method: paper, ramp: true", 20000,
                   0.461, 0.433);
}

static void test_chain_starts_at_observation_only_if_noise_level_matches()
{
    check_gaussian(1000, OBSERVED_AT_ONE ", std: 1", 20000, 0.5, 0.5);
    CHECK(read_dataset("s/time").values[0] == 500);
    check_gaussian(40, OBSERVED_AT_ONE ", std: 0.7", 4000, 1 / 1.49, 0.49 / 1.49);
    CHECK(read_dataset("s/time").values[0] == 40);
    check_gaussian(40, OBSERVED_AT_ONE ", std: 0.7, candidates: 32", 4000, 1 / 1.49, 0.49 / 1.49);
}

static void test_binomial_samples_match_posterior()
{
    enum { LENGTH = 6 };
    const double factorization_bias = 0.02; /* from 100 steps with independent bits */
    static const char *const sampler_keys[] = {"method: posterior", "candidates: 32"};
    for (size_t i = 0; i < 2; i++) {
        run_guided_simulation(HEARTBEAT,
                              FORMAT("type: denoise, std: 1, observed: {type: points, values: [[1, "
                                     "0, 0.5, 1, 0.5, 0]]}, %s",
                                     sampler_keys[i]),
                              1000);
        check_estimate("s/mean", LENGTH, M_E / (M_E + 2 / sqrt(M_E)), factorization_bias);
        check_estimate("s/log_evidence", 0, read_last_value("s/log_evidence_exact"),
                       factorization_bias);
    }

    const char *known_zero =
        "type: inpaint, mask: [1, 0, 0, 0, 0, 0], observed: {type: points, values: [[0]]}";
    run_guided_simulation(HEARTBEAT, known_zero, 1000);
    CHECK(read_dataset("s/mean").values[LENGTH] == 0);
    check_estimate("s/mean", LENGTH + 1, 0.5, factorization_bias);
    check_estimate("s/mean", LENGTH + 3, 0, factorization_bias);

    run_guided_simulation(HEARTBEAT, FORMAT("%s, method: paper", known_zero), 1000);
    CHECK(read_dataset("s/mean").values[LENGTH] == 0);
}

static void test_label_conditions_reverse_kernel()
{
    run_guided_simulation(
        "data: {type: mixture, means: [-2, 2], std: 0.5}\nprocess: {type: gaussian, steps: 200}\n",
        "type: label, label: 1", 4000);
    check_estimate("s/mean", 1, 2, 0);
    check_estimate("s/variance", 1, 0.25, 0.01); /* 200 steps */
}

SUITE(guided_chains, TEST(test_paper_method_has_known_posterior_bias),
      TEST(test_chain_starts_at_observation_only_if_noise_level_matches),
      TEST(test_binomial_samples_match_posterior), TEST(test_label_conditions_reverse_kernel))
