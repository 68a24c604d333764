/* Over many seeds, 95% intervals cover an estimator's expectation about 95% of the time. The
 * expectation is estimated by the mean over the seeds, so discretization bias has no effect. */
#include "harness/experiment_snippets.h"
#include "harness/hdf5_reader.h"
#include "harness/subprocess.h"

#include <math.h>

enum { SEED_COUNT = 200 };

static const char *format_seed_sweep()
{
    const char *seeds = "0";
    for (int seed = 1; seed < SEED_COUNT; seed++)
        seeds = FORMAT("%s, %d", seeds, seed);
    return FORMAT("sweep: {seed: [%s]}", seeds);
}

/* Checks the coverage of the last element of each seed's slice of the estimate. */
static void check_coverage(const char *path)
{
    dataset value = read_dataset(path);
    dataset se = read_dataset(FORMAT("%s_se", path));
    const size_t size = value.count / SEED_COUNT;
    double expectation = 0;
    for (size_t i = size - 1; i < value.count; i += size)
        expectation += value.values[i] / SEED_COUNT;
    double covered_count = 0;
    double z_score_square_sum = 0;
    for (size_t i = size - 1; i < value.count; i += size) {
        double z_score = (value.values[i] - expectation) / se.values[i];
        covered_count += fabs(z_score) < 1.96;
        z_score_square_sum += z_score * z_score;
    }
    set_test_context("%s", path);
    CHECK_NEAR(covered_count / SEED_COUNT, 0.95, 4 * sqrt(0.95 * 0.05 / SEED_COUNT));
    /* Coverage alone would accept standard errors that are far too large. */
    CHECK_NEAR(sqrt(z_score_square_sum / SEED_COUNT), 1, 0.3);
}

static void check_stage_coverage(const char *stage, const char *const *names)
{
    for (; *names; names++)
        check_coverage(FORMAT("%s/%s", stage, *names));
}

static void test_simulation_interval_coverage()
{
    run_experiment(
        FORMAT(
            UNEVEN_MIXTURE
            "  sde: {do: simulate, integrator: euler, steps: 6, particles: 1000, %s,\n"
            "        metrics: [kl, total_variation, sliced_wasserstein, mmd, mode_weights],\n"
            "        record: {samples: 0, two_time_covariance: true, marginals: {bins: 2, range: "
            "[-1, 1]}}}\n"
            "  ode: {do: simulate, integrator: {type: dopri5, rtol: 1e-3, atol: 1e-3}, particles: "
            "128, %s,\n"
            "        record: {samples: 0, log_density: true}}\n",
            format_seed_sweep(), format_seed_sweep()),
        "");
    check_stage_coverage("sde", (const char *const[]){"mean", "variance", "quadratic_variation",
                                                      "two_time_covariance", "marginals",
                                                      "marginals_outside", "kl", "total_variation",
                                                      "sliced_wasserstein", "mmd", "mode_weights",
                                                      nullptr});
    check_stage_coverage("ode",
                         (const char *const[]){"evaluations", "mean_log_density_change", nullptr});
}

/* With separated modes the distance is far from a sample mean, which an estimate from small batches
 * would assume. */
static void test_sliced_wasserstein_interval_coverage_near_floor()
{
    run_experiment(
        FORMAT("data: {type: mixture, means: [[-3], [3]], std: 0.3, weights: [1, 2]}\nstages:\n"
               "  run: {do: simulate, direction: forward, t_end: 0.001, steps: 1, particles: 1000, "
               "%s,\n"
               "        metrics: [sliced_wasserstein], record: {samples: 0}}\n",
               format_seed_sweep()),
        "");
    check_coverage("run/sliced_wasserstein");
}

static void test_likelihood_and_convergence_interval_coverage()
{
    run_experiment(
        FORMAT(
            BROWNIAN_GAUSSIAN
            "  likelihood: {do: likelihood, examples: 256, integrator: heun, steps: 4, %s}\n"
            "  convergence: {do: convergence, integrator: euler, grid: uniform, steps: [2, 4, 8], "
            "particles: 256, %s}\n",
            format_seed_sweep(), format_seed_sweep()),
        "");
    check_coverage("likelihood/mean_log_likelihood");
    check_stage_coverage("convergence",
                         (const char *const[]){"strong_error", "strong_order", nullptr});
}

SUITE(interval_coverage, TEST(test_simulation_interval_coverage),
      TEST(test_sliced_wasserstein_interval_coverage_near_floor),
      TEST(test_likelihood_and_convergence_interval_coverage))
