#include "harness/experiment_snippets.h"
#include "harness/hdf5_reader.h"
#include "harness/result_assertions.h"
#include "harness/subprocess.h"

#include <math.h>

static void check_comparison(const char *yaml_prefix, const char *keys_a, const char *keys_b,
                             const char *expected_distinguished)
{
    set_test_context("%s against %s", keys_a, keys_b);
    run_experiment(FORMAT("%s  a: {do: simulate, particles: 1e4, steps: 40, grid: uniform, %s}\n"
                          "  b: {do: simulate, particles: 1e4, steps: 40, grid: uniform, %s}\n"
                          "  run: {do: compare, a: a, b: b}\n",
                          yaml_prefix, keys_a, keys_b),
                   "");
    for (size_t claim = 0; claim < 5; claim++)
        CHECK_NEAR(read_dataset("run/distinguished").values[claim],
                   expected_distinguished[claim] == 'y', 0);
}

static void test_sde_and_ode_differ_in_last_three_claims()
{
    check_comparison(BROWNIAN_GAUSSIAN, "direction: forward", "direction: forward, dynamics: ode",
                     "nnyyy");
    CHECK(!has_dataset("run/path_kl") && !has_dataset("run/pathwise_distance"));
    check_comparison(BROWNIAN_GAUSSIAN, "dynamics: sde", "dynamics: ode, noise: a", "nnyyy");
}

static void test_equal_distributions_are_not_distinguished()
{
    check_comparison(BROWNIAN_GAUSSIAN, "direction: forward", "direction: forward, seed: 7",
                     "nnnnn");
    CHECK_NEAR(read_last_value("run/path_kl"), 0, 0);
    check_comparison(UNEVEN_MIXTURE, "dynamics: ode", "dynamics: ode, noise: a", "nnnnn");
    CHECK_NEAR(read_last_value("run/pathwise_distance"), 0, 0);
}

static void test_prior_does_not_affect_transition_kernels()
{
    check_comparison(BROWNIAN_GAUSSIAN, "prior: exact", "prior: standard", "yynyy");
}

static void test_shared_noise_gives_pathwise_distance()
{
    /* X_3 - Z_3 = W_3 - (X_0 - 2) is N(0, 4). */
    check_comparison(BROWNIAN_GAUSSIAN, "direction: forward",
                     "direction: forward, dynamics: ode, noise: a", "nnyyy");
    CHECK_NEAR(read_dataset("run/pathwise_distance").values[0], 0, 0);
    check_estimate("run/pathwise_distance", 4, 2 * sqrt(2 / M_PI), 0);
}

static void test_path_kl_of_biased_score_matches_girsanov()
{
    /* bias^2 / 2 times the integral of E s^2 = 1 / (1 + t) */
    check_comparison(BROWNIAN_GAUSSIAN, "model: exact",
                     "model: {type: perturbed, base: exact, bias: 0.5}", "yyyyy");
    check_estimate("run/path_kl", 0, 0.125 * log(4), 0);
}

static void test_incompatible_runs_are_rejected()
{
    check_rejected(
        BROWNIAN_GAUSSIAN
        "  a: {do: simulate}\n  b: {do: simulate, t_end: 1}\n  run: {do: compare, a: a, b: b}\n",
        "same direction, t_start and t_end");
}

SUITE(check_comparison, TEST(test_sde_and_ode_differ_in_last_three_claims),
      TEST(test_equal_distributions_are_not_distinguished),
      TEST(test_prior_does_not_affect_transition_kernels),
      TEST(test_shared_noise_gives_pathwise_distance),
      TEST(test_path_kl_of_biased_score_matches_girsanov),
      TEST(test_incompatible_runs_are_rejected))
