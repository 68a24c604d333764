#include "harness/experiment_snippets.h"
#include "harness/hdf5_reader.h"
#include "harness/result_assertions.h"
#include "harness/subprocess.h"

#include <math.h>

static void test_each_error_combination_matches_closed_form()
{
    run_experiment(
        BROWNIAN_GAUSSIAN
        "  run: {do: error_budget, dynamics: ode, prior: standard, integrator: euler, steps: 3,\n"
        "        grid: uniform, model: {type: perturbed, base: exact, bias: 0.1}, particles: "
        "1e4}\n",
        "");
    const double *distance = read_dataset("run/distance").values;
    for (size_t i = 0; i < 8; i++) {
        set_test_context("combination %zu", i);
        double gain = i & 2 ? 1.1 : 1;
        double contraction =
            i & 1 ? (1 - gain / 8) * (1 - gain / 6) * (1 - gain / 4) : pow(2, -gain);
        double mean = i & 4 ? 2 - 2 * contraction : 2;
        double std = (i & 4 ? sqrt(3) : 2) * contraction;
        check_estimate("run/mean", i, mean, 0);
        check_estimate("run/variance", i, std * std, 0);
        check_estimate("run/distance", i, hypot(mean - 2, std - 1),
                       read_last_value("run/distance_floor"));
    }
    const double *contributions = read_dataset("run/share").values;
    CHECK_NEAR(contributions[0] + contributions[1] + contributions[2], distance[7] - distance[0],
               1e-12);
    CHECK(contributions[0] > 0.9);
}

static void test_sde_solvers_share_brownian_path()
{
    run_experiment(UNEVEN_MIXTURE
                   "  run: {do: error_budget, integrator: heun, steps: 100, particles: 2000}\n",
                   "");
    const double *contributions = read_dataset("run/share").values;
    CHECK(contributions[0] == 0 && contributions[1] == 0);
    /* Independent runs would differ by about a standard error. */
    const double *mean = read_dataset("run/mean").values;
    CHECK_NEAR(mean[3], mean[1], 0.1 * read_last_value("run/mean_se"));
}

SUITE(error_budget, TEST(test_each_error_combination_matches_closed_form),
      TEST(test_sde_solvers_share_brownian_path))
