/* Formula processes with time-dependent features, general noise and potentials, and `linear`. */
#include "harness/hdf5_reader.h"
#include "harness/result_assertions.h"
#include "harness/subprocess.h"

#include <math.h>
#include <undiffuse/noise.h>

#define ORIGIN "data: {type: points, values: [[0]]}\n"

static void draw_uniforms(const char *name, uint64_t seed, size_t count, double *values)
{
    und_particle_uniforms(&(und_noise){.key = und_noise_key_for(seed, name)}, 0, count, values);
}

static void test_random_pulses_are_integrated()
{
    /* Each has area 1, with the center C and the width W. */
    static const char *const shapes[] = {
        "step(t - C)*step(C + W - t)/W", "exp(-((t - C)/W)^2)/sqrt(pi)/W",
        "(1 - tanh((t - C)/W)^2)/2/W",   "max(0, 1 - abs(t - C)/W)/W",
        "step(W^2 - (t - C)^2)/2/W",
    };
    enum { SHAPE_COUNT = sizeof shapes / sizeof *shapes };
    for (uint64_t seed = 0; seed < 2 * (size_t)SHAPE_COUNT; seed++) {
        double u[2];
        draw_uniforms("pulse", seed, 2, u);
        const char *pulse = "";
        for (const char *symbol = shapes[seed % SHAPE_COUNT]; *symbol; symbol++)
            pulse = *symbol == 'C'   ? FORMAT("%s%.17g", pulse, 3 + 4 * u[0])
                    : *symbol == 'W' ? FORMAT("%s%.17g", pulse, 0.2 * pow(1e-3, u[1]))
                                     : FORMAT("%s%c", pulse, *symbol);
        set_test_context("%s", pulse);
        run_experiment(FORMAT(ORIGIN "process: {type: formula, drift: \"%s\", diffusion: 0, "
                                     "t_max: 10}\nstages:\n"
                                     "  a: {do: simulate, direction: forward, integrator: dopri5}\n"
                                     "  b: {do: simulate, direction: forward, steps: 200}",
                              pulse),
                       "");
        CHECK_NEAR(read_last_value("a/mean"), 1, 1e-4); /* rtol, over some tens of steps */
        CHECK_NEAR(read_last_value("b/mean"), 1, 2e-3); /* Simpson's rule on a resolved pulse */
    }
}

static void test_max_step_bounds_adaptive_steps()
{
    const process_result limited =
        try_experiment(ORIGIN "process: {type: formula, drift: 1, diffusion: 0}\nstages:\n"
                              "  a: {do: simulate, direction: forward,\n"
                              "      integrator: {type: dopri5, max_step: 0.01, max_steps: 99}}",
                       "");
    CHECK_CONTAINS(limited.stderr_text, "stalled at t = 0.99");
}

static void test_diffusion_pulse_enters_variance_and_likelihood()
{
    run_experiment("data: {type: gaussian, dim: 1}\nmodel: spectral\n"
                   "process: {type: formula, diffusion: 0.1 + 4*step(t - 7.13)*step(7.18 - t),\n"
                   "          t_max: 10}\nstages:\n"
                   "  a: {do: simulate, direction: forward, steps: 50, particles: 1e4}\n"
                   "  b: {do: likelihood, examples: 16}",
                   "");
    const double variance = 0.01 * 9.95 + 4.1 * 4.1 * 0.05;
    check_estimate("a/variance", 1, 1 + variance, 0);
    CHECK_NEAR(read_last_value("b/kl"), 0, 1e-4); /* the tables' cubic tolerance */
}

/* For dx_i = r_i x_i dt + x_i sum over k of s_ik dW_k, the second moments grow at the rate
 * 2 r_i + sum of s_ik^2, and Stratonovich's sense adds half of that sum to r_i. */
static void test_random_geometric_motions_have_exact_moments()
{
    for (uint64_t seed = 0; seed < 4; seed++) {
        double u[8];
        draw_uniforms("geometric", seed, 8, u);
        for (size_t i = 0; i < 8; i++)
            u[i] = 0.8 * (u[i] - 0.5);
        const bool is_stratonovich = seed % 2;
        const bool is_matrix = seed / 2;
        const char *diffusion =
            is_matrix ? FORMAT("[[%.17g*x1, %.17g*x1, %.17g*x1], [%.17g*x2, %.17g*x2, %.17g*x2]]",
                               u[2], u[3], u[4], u[5], u[6], u[7])
                      : FORMAT("[%.17g*x1, %.17g*x2]", u[2], u[5]);
        set_test_context("%s", diffusion);
        run_experiment(
            FORMAT("data: {type: points, values: [[1, 1]]}\n"
                   "process: {type: formula, drift: [%.17g*x1, %.17g*x2], diffusion: %s,\n"
                   "          calculus: %s}\n"
                   "stages: {a: {do: simulate, direction: forward, steps: 16, particles: 4e4}}",
                   u[0], u[1], diffusion, is_stratonovich ? "stratonovich" : "ito"),
            "");
        for (size_t i = 0; i < 2; i++) {
            const double *row = u + 2 + 3 * i;
            const double a = row[0] * row[0] + is_matrix * (row[1] * row[1] + row[2] * row[2]);
            const double mean = exp(u[i] + is_stratonovich * a / 2);
            check_estimate("a/mean", 2 + i, mean, 0);
            check_estimate("a/variance", 2 + i, mean * mean * expm1(a), 0);
        }
    }
}

/* x1 is Brownian motion, and x2 the integral of x1 dW2, whose variance t^2 / 2 needs the iterated
 * integrals: one step without the Levy area gives half of it. */
static void test_heun_includes_levy_area()
{
    run_experiment("data: {type: points, values: [[0, 0]]}\n"
                   "process: {type: formula, diffusion: [1, x1]}\n"
                   "stages: {a: {do: simulate, direction: forward, steps: 1, particles: 2e4}}",
                   "");
    check_estimate("a/variance", 3, 0.5, 0);
}

static void test_state_dependent_noise_is_reversed()
{
    run_experiment(
        "data: {type: gaussian, mean: [0.5], std: 0.4}\nmodel: spectral\n"
        "process: {type: formula, drift: -x1, diffusion: 1 + 0.6*tanh(x1)}\nstages:\n"
        "  a: {do: simulate, steps: 40, particles: 6000, sweep: {stochasticity: [0, 0.5, 1]}}\n"
        "  b: {do: likelihood, examples: 16}",
        "");
    for (size_t point = 0; point < 3; point++) {
        check_estimate("a/mean", 2 * point + 1, 0.5, 0);
        check_estimate("a/variance", 2 * point + 1, 0.16, 0);
    }
    CHECK_NEAR(read_last_value("b/kl"), 0, 1e-3); /* the mesh's error in the score's slope */
}

static void test_constant_matrix_noise_has_exact_likelihood()
{
    run_experiment("data: {type: gaussian, mean: [1, 0], std: 0.5}\nmodel: spectral\n"
                   "process: {type: formula, drift: [x2, -x1 - x2], diffusion: [[0.5], [1]]}\n"
                   "stages: {a: {do: likelihood, examples: 16}}",
                   "");
    CHECK_NEAR(read_last_value("a/kl"), 0, 1e-3); /* the tables' cubic tolerance in 2 dimensions */
}

static void test_potential_relaxes_to_boltzmann_distribution()
{
    run_experiment("data: {type: points, values: [[0, 0]]}\n"
                   "process: {type: formula, potential: (x1 - 1)^2 + 2*x2^2, temperature: 0.3,\n"
                   "          t_max: 5}\n"
                   "stages: {a: {do: simulate, direction: forward, steps: 200, particles: 1e4}}",
                   "");
    check_estimate("a/mean", 2, 1, 0);
    check_estimate("a/variance", 2, 0.3 / 2, 0);
    check_estimate("a/variance", 3, 0.3 / 4, 0);
}

static void test_linear_formulas_reproduce_shipped_schedules()
{
    static const char *const cases[][2] = {
        {"flow", "alpha: 1 - t, sigma: t"},
        {"{type: ve, sigma: 2}", "alpha: 1, sigma: 2*sqrt(t)"},
        {"{type: vp, beta_min: 1, beta_max: 9}",
         "alpha: exp(-t/2 - 2*t^2), sigma: sqrt(1 - exp(-t - 4*t^2))"},
    };
    for (size_t i = 0; i < sizeof cases / sizeof *cases; i++) {
        set_test_context("%s", cases[i][1]);
        const char *settings = "do: simulate, particles: 64, dynamics: ode, integrator: rk4, "
                               "steps: 64, grid: uniform";
        run_experiment(FORMAT("data: {type: mixture, means: [[-1], [2]], std: 0.5}\nstages:\n"
                              "  a: {%s, process: %s}\n"
                              "  b: {%s, process: {type: linear, %s}, noise: a}",
                              settings, cases[i][0], settings, cases[i][1]),
                       "");
        CHECK_NEAR(read_last_value("b/mean"), read_last_value("a/mean"), 1e-8);
    }
}

static void test_unsupported_combinations_are_rejected()
{
    static const char *const cases[][3] = {
        {"formula, diffusion: [0, 1]", "integrator: sra1", "does not support a process with diag"},
        {"formula, diffusion: [[0], [1]]", "integrator: milstein", "a diffusion matrix"},
        {"formula, diffusion: [1, 2, 3]", "", "3 formulas and the data 2"},
        {"formula, diffusion: [[1, 2], [3]]", "", "row 2 of diffusion"},
        {"formula, diffusion: [1, 1/t]", "", "formula 2 of diffusion is inf"},
        {"formula, potential: x1^2, drift: 0", "", "remove `drift`"},
        {"formula, temperature: 2", "", "needs `potential`"},
        {"linear, alpha: 2 - t, sigma: t", "", "starts from the data"},
        {"linear, alpha: 1, sigma: sin(3*t)", "", "it must increase"},
        {"linear, alpha: 1 - 2*t, sigma: t", "", "must be positive"},
        {"linear, alpha: 1, sigma: t + step(t - 0.3)", "", "must be continuous"},
    };
    for (size_t i = 0; i < sizeof cases / sizeof *cases; i++)
        check_rejected(FORMAT("data: {type: gaussian, dim: 2}\nprocess: {type: %s}\n"
                              "stages: {a: {do: simulate, direction: forward, %s}}",
                              cases[i][0], cases[i][1]),
                       cases[i][2]);
}

static void test_hidden_peaks_of_formula_data_are_rejected()
{
    for (uint64_t seed = 0; seed < 6; seed++) {
        double u[3];
        draw_uniforms("peak", seed, 3, u);
        const double std = 0.01 * pow(1e-3, u[2]);
        const char *squared_distance =
            FORMAT("((x1 - %g)^2 + (x2 - %g)^2)/%g", 36 * u[0] - 18, 4 * u[1] - 2, std * std);
        check_rejected(FORMAT("data: {type: formula, box: [-20, 20], log_density: "
                              "log(exp(-(x1^2 + x2^2)/2) + exp(-%s/2)/%g)}\n"
                              "stages: {a: {do: simulate, direction: forward}}",
                              squared_distance, 100 * std * std),
                       "too narrow");
    }
}

SUITE(general_processes, TEST(test_random_pulses_are_integrated),
      TEST(test_max_step_bounds_adaptive_steps),
      TEST(test_diffusion_pulse_enters_variance_and_likelihood),
      TEST(test_random_geometric_motions_have_exact_moments), TEST(test_heun_includes_levy_area),
      TEST(test_state_dependent_noise_is_reversed),
      TEST(test_constant_matrix_noise_has_exact_likelihood),
      TEST(test_potential_relaxes_to_boltzmann_distribution),
      TEST(test_linear_formulas_reproduce_shipped_schedules),
      TEST(test_unsupported_combinations_are_rejected),
      TEST(test_hidden_peaks_of_formula_data_are_rejected))
