/* The density solver with jumps, heavy tails and general noise, and its checkpoints. */
#include "harness/files.h"
#include "harness/hdf5_reader.h"
#include "harness/result_assertions.h"
#include "harness/resume_fixture.h"
#include "harness/subprocess.h"

#include <math.h>
#include <signal.h>
#include <undiffuse/noise.h>

static const char forward_stage[] = "stages: {a: {do: density, direction: forward}}";

/* Returns the largest difference of the last one-dimensional density from `expected`. */
static double compute_max_error(double (*expected)(double x, const double *parameters),
                                const double *parameters)
{
    const dataset x = read_dataset("a/x1");
    const dataset density = read_dataset("a/density");
    double max_error = 0;
    for (size_t i = 0; i < x.count; i++)
        max_error = fmax(max_error, fabs(density.values[density.count - x.count + i] -
                                         expected(x.values[i], parameters)));
    return max_error;
}

static double compute_gaussian(double x, const double *variance)
{
    return exp(-x * x / (2 * *variance)) / sqrt(2 * M_PI * *variance);
}

static void test_time_dependent_diffusion_is_integrated()
{
    const struct {
        const char *g;
        double variance;
    } cases[] = {
        {"0.1 + 4*step(t - 7.13)*step(7.18 - t)", 0.01 * 9.95 + 4.1 * 4.1 * 0.05},
        {"30*exp(-((t - 3.3)/0.001)^2)", 900 * 0.001 * sqrt(M_PI / 2)},
        {"0.3*sin(40*t)", 0.09 * (5 - sin(800) / 160)},
    };
    for (size_t i = 0; i < sizeof cases / sizeof *cases; i++) {
        set_test_context("%s", cases[i].g);
        run_experiment(FORMAT("data: {type: gaussian, dim: 1}\n"
                              "process: {type: formula, diffusion: %s, t_max: 10}\n%s",
                              cases[i].g, forward_stage),
                       "");
        /* The step tolerance, over some hundreds of steps. */
        CHECK_NEAR(compute_max_error(compute_gaussian, &(double){1 + cases[i].variance}), 0, 1e-7);
    }
}

/* The parameters are the position of the jump, and the inward speeds on its left and right. */
static double compute_asymmetric_laplace(double x, const double *parameters)
{
    const double distance = x - parameters[0];
    return exp(2 * distance * (distance < 0 ? parameters[1] : -parameters[2])) * 2 /
           (1 / parameters[1] + 1 / parameters[2]);
}

static void test_random_discontinuous_drifts_reach_equilibrium()
{
    for (uint64_t seed = 0; seed < 2; seed++) {
        double u[3];
        und_particle_uniforms(&(und_noise){.key = und_noise_key_for(seed, "jump")}, 0, 3, u);
        const double parameters[] = {u[0], 1 + u[1], 1 + u[2]};
        run_experiment(FORMAT("data: {type: points, values: [[0]]}\nprocess: {type: formula, "
                              "drift: %.17g - %.17g*step(x1 - %.17g), t_max: 30}\n%s",
                              parameters[1], parameters[1] + parameters[2], parameters[0],
                              forward_stage),
                       "");
        /* Interpolation rounds the kink over one cell of the mesh. */
        CHECK_NEAR(compute_max_error(compute_asymmetric_laplace, parameters), 0, 1e-3);
    }
}

static double compute_lognormal(double x, const double *parameters)
{
    return x > 0 ? compute_gaussian(log(x) - parameters[0], &parameters[1]) / x : 0;
}

static void test_geometric_brownian_motion_is_lognormal()
{
    static const char *const calculi[] = {"ito", "stratonovich"};
    for (size_t i = 0; i < 2; i++) {
        run_experiment(FORMAT("data: {type: formula, log_density: -log(x1) - 2*log(x1)^2, "
                              "box: [0.001, 40]}\n"
                              "process: {type: formula, diffusion: x1, calculus: %s}\n%s",
                              calculi[i], forward_stage),
                       "");
        /* Second order on about 2,000 cells. */
        CHECK_NEAR(compute_max_error(compute_lognormal, (double[]){i ? 0 : -0.5, 1.25}), 0, 2e-4);
    }
}

/* With f = -x, the stationary covariance is G G^T / 2 and the stationary current is 0. A jump that
 * the density never reaches selects the mesh solver. */
static void test_matrix_noise_keeps_stationary_gaussian()
{
    static const struct {
        const char *drift;
        double tolerance; /* spectral accuracy, and second order on about 240 cells */
    } cases[] = {{"-x2", 1e-7}, {"-x2 - step(x2 - 100)", 1e-3}};
    for (size_t i = 0; i < 2; i++) {
        run_experiment(FORMAT("data: {type: gaussian, mean: [0, 0], covariance: [[0.5, 0.25], "
                              "[0.25, 0.625]]}\nprocess: {type: formula, drift: [-x1, %s], "
                              "diffusion: [[1, 0], [0.5, 1]], t_max: 0.2}\n%s",
                              cases[i].drift, forward_stage),
                       "");
        const dataset density = read_dataset("a/density");
        const dataset current = read_dataset("a/current");
        double max_error = 0;
        for (size_t node = 0; node < density.count / 2; node++)
            max_error = fmax(max_error,
                             fabs(density.values[density.count / 2 + node] - density.values[node]));
        for (size_t node = 0; node < current.count; node++)
            max_error = fmax(max_error, fabs(current.values[node]));
        CHECK_NEAR(max_error, 0, cases[i].tolerance);
    }
}

static void test_default_box_contains_heavy_tails()
{
    run_experiment("data: {type: formula, log_density: -log(1 + x1^2), box: [-1000, 1000]}\n"
                   "process: {type: formula, drift: -x1}\n"
                   "stages: {a: {do: density, direction: forward, record: {times: [1]}}}",
                   "");
    const dataset x = read_dataset("a/x1");
    const dataset density = read_dataset("a/density");
    double mass = 0;
    for (size_t i = 0; i < x.count; i++)
        mass += density.values[i] * (x.values[1] - x.values[0]);
    CHECK_NEAR(mass, 1, 1e-4); /* the documented limit */
}

static void test_interrupted_solvers_resume_bit_for_bit()
{
    static const char *const cases[][2] = {
        {"x1 - x1^3 + 0.3*sin(3*t)", "direction: forward"},
        {"-sign(x1) + 0.3*sin(3*t)", "direction: forward"},
        {"-sign(x1)", "tolerance: 1e-3, model: {type: perturbed, base: spectral, bias: 0.1}"},
    };
    for (size_t i = 0; i < sizeof cases / sizeof *cases; i++) {
        set_test_context("%s", cases[i][0]);
        write_text("test.yaml", FORMAT("data: {type: gaussian, mean: [0.5], std: 0.3}\n"
                                       "process: {type: formula, drift: %s, t_max: 0.5}\n"
                                       "stages: {a: {do: density, %s, record: {times: 5}}}",
                                       cases[i][0], cases[i][1]));
        CHECK(run_program(FORMAT("run test.yaml -o whole%zu.h5 --threads 3", i)).status == 0);
        const char *arguments = FORMAT("run test.yaml -o resumed%zu.h5 --threads 1", i);
        const pid_t pid = start_program(FORMAT("%s --checkpoint-every 0.005", arguments));
        wait_for_file(FORMAT("resumed%zu.h5*.checkpoint", i), pid);
        kill(pid, SIGTERM);
        wait_for_process(pid);
        CHECK(run_program(FORMAT("%s --resume", arguments)).status == 0);
        check_same_results(FORMAT("whole%zu.h5", i), FORMAT("resumed%zu.h5", i));
    }
}

SUITE(general_densities, TEST(test_time_dependent_diffusion_is_integrated),
      TEST(test_random_discontinuous_drifts_reach_equilibrium),
      TEST(test_geometric_brownian_motion_is_lognormal),
      TEST(test_matrix_noise_keeps_stationary_gaussian),
      TEST(test_default_box_contains_heavy_tails),
      TEST(test_interrupted_solvers_resume_bit_for_bit))
