#include "harness/files.h"
#include "harness/hdf5_reader.h"
#include "harness/result_assertions.h"
#include "harness/subprocess.h"

#include <math.h>

#define REVERSE_ODE "stages:\n  s: {do: simulate, dynamics: ode, particles: 4000}\n"

/* The third column is the sum of the others, so the covariance is singular. */
static void test_wiener_samples_stay_in_data_subspace()
{
    write_text("table.csv", "a,b,c\n0,1,1\n2,0,2\n1,5,6\n5,2,7\n");
    run_experiment("data: {type: file, path: table.csv}\nprocess: vp\nmodel: wiener\n"
                   "stages:\n  s: {do: simulate, particles: 4000, final_denoise: true}\n",
                   "");
    dataset samples = read_dataset("s/samples");
    for (size_t i = 0; i < samples.count; i += 3) /* rounding error / final sigma^2 */
        CHECK_NEAR(samples.values[i] + samples.values[i + 1], samples.values[i + 2], 1e-6);
    for (size_t i = 3; i < 6; i++)
        check_estimate("s/variance", i, read_dataset("s/variance_exact").values[i], 0.02);
}

static void test_exact_model_samples_table_rows_uniformly()
{
    write_text("table.csv", "a,b\n0,100\n1,300\n5,200\n");
    run_experiment("data: {type: file, path: table.csv}\nprocess: flow\n"
                   "stages:\n  s: {do: simulate, particles: 3000, final_denoise: true}\n",
                   "");
    dataset samples = read_dataset("s/samples");
    double counts[3] = {};
    for (size_t i = 0; i < samples.count; i += 2) {
        const double a = samples.values[i];
        const size_t row = a < 0.5 ? 0 : a < 3 ? 1 : 2;
        CHECK_NEAR(samples.values[i + 1], row == 0 ? 100 : row == 1 ? 300 : 200, 1e-9);
        counts[row]++;
    }
    for (size_t row = 0; row < 3; row++)
        CHECK_NEAR(counts[row], 1000, 5 * sqrt(3000 * 2.0 / 9));
}

/* For Gaussian data the flow scales by (variance ratio)^((1 + bias) / 2), whichever combination of
 * denoiser and score the integrator requests. */
static void test_perturbed_model_scales_score_for_every_prediction()
{
    run_experiment(
        "data: {type: gaussian, mean: [2], std: 1}\nprocess: {type: ve, t_max: 3}\n"
        "model: {type: perturbed, bias: 0.25}\n"
        "stages:\n  s: {do: simulate, dynamics: ode, steps: 400, "
        "start: {type: points, values: [[4]]}, sweep: {integrator: [rk4, unipc, edm]}}\n",
        "");
    dataset final_states = read_dataset("s/samples");
    for (size_t i = 0; i < final_states.count; i++)
        CHECK_NEAR(final_states.values[i], 2 + 2 * pow(4, -1.25 / 2),
                   1e-3); /* second order in 400 steps */
}

static void test_missing_closed_form_is_rejected_with_hint()
{
    check_rejected("data: checkerboard\nprocess: vp\n" REVERSE_ODE, "model: spectral");
    check_rejected(
        "data: gaussian\nprocess: {type: formula, drift: -x1^3, diffusion: 1}\n" REVERSE_ODE,
        "model: spectral");
    check_rejected("data: {type: sequences, values: [[0, 1], [1, 2]]}\nprocess: masked\n"
                   "model: empirical\nstages: {s: {do: simulate}}\n",
                   "use `model: exact`");
    check_rejected("data: moons\nprocess: vp\nmodel: empirical\n" REVERSE_ODE, "`size`");
    check_rejected("data: moons\nprocess: vp\nmodel: {type: perturbed, bias: -1}\n" REVERSE_ODE,
                   "above -1");
}

SUITE(models, TEST(test_wiener_samples_stay_in_data_subspace),
      TEST(test_exact_model_samples_table_rows_uniformly),
      TEST(test_perturbed_model_scales_score_for_every_prediction),
      TEST(test_missing_closed_form_is_rejected_with_hint))
