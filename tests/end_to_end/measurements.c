/* Observables, path integrals, first passages and thermodynamics, against closed forms. */
#include "harness/files.h"
#include "harness/hdf5_reader.h"
#include "harness/result_assertions.h"
#include "harness/subprocess.h"

#include <gsl/gsl_cdf.h>
#include <math.h>

#define FORWARD "stages:\n  run: {do: simulate, direction: forward, "
#define FROM_ORIGIN "data: {type: points, values: [[0]]}\n"

/* The bias that default steps allow is half a standard error, within check_estimate's five. */
static void test_observables_and_integrals_of_brownian_motion()
{
    run_experiment(FROM_ORIGIN "process: {type: formula, t_max: 2}\n" FORWARD
                               "particles: 2e4, record: {times: 3, integrals: {area: x1^2, above: "
                               "step(x1), clock: cos(t)},\n"
                               "    observables: {fourth: x1^4, kac: exp(-area/2)}}}\n",
                   "");
    for (size_t t = 1; t <= 2; t++) {
        check_estimate("run/fourth", t, 3.0 * t * t, 0);
        check_estimate("run/area", t, t * t / 2.0, 0);
        check_estimate("run/above", t, t / 2.0, 0.003);     /* step(0) = 1 in the first step */
        check_estimate("run/kac", t, 1 / sqrt(cosh(t)), 0); /* Cameron and Martin */
        CHECK_NEAR(read_dataset("run/clock").values[t], sin(t), 2e-5); /* h^2 / 12 */
    }
    const dataset values = read_dataset("run/area_values");
    double sum = 0;
    for (size_t i = 0; i < values.count; i++)
        sum += values.values[i];
    CHECK_NEAR(sum / 2e4, read_last_value("run/area"), 1e-12);
}

/* The points 2 and 8 are normalized to -1 and 1, so the noise has the variance 9 t. */
static void test_model_variables_and_stop_are_in_original_units()
{
    write_text("points.csv", "2\n8\n");
    run_experiment(
        "data: {type: file, path: points.csv, standardize: true, test_fraction: 0}\n"
        "process: {type: ve, schedule: brownian, sigma: 1}\nmodel: exact\n"
        "stages:\n  run: {do: simulate, particles: 500, t_end: 0.5, record: {observables: {\n"
        "    d: denoised1 - 5 - 3*tanh((x1 - 5)/(3*t)), s: score1 - (denoised1 - x1)/(9*t),\n"
        "    l: log_density + ((x1 - 5)^2 + 9)/(18*t) + log(18*pi*t)/2 - log(cosh((x1 - "
        "5)/(3*t)))}}}\n"
        "  exit: {do: simulate, direction: forward, particles: 2e4, steps: 3, stop: x1 - 11}\n",
        "");
    for (const char *name = "sdl"; *name; name++)
        CHECK_NEAR(read_last_value(FORMAT("run/%c", *name)), 0, 1e-5); /* single precision */
    check_estimate("exit/survival", 1, (erf(1 / M_SQRT2) + erf(3 / M_SQRT2)) / 2, 0);
}

static void test_integral_bias_matches_the_trapezoidal_error()
{
    run_experiment(FROM_ORIGIN
                   "process: formula\n" FORWARD
                   "steps: 4, particles: 64, record: {bias: true, integrals: {a: t^2}}}\n",
                   "");
    CHECK_NEAR(read_last_value("run/a"), 1.0 / 3 + 1.0 / 96, 1e-12);
    CHECK_NEAR(read_last_value("run/a_bias"), 1.0 / 96, 0.03 / 96); /* the fine steps are unequal */
}

static void test_integral_under_adaptive_integrator_resolves_the_path()
{
    run_experiment("data: {type: points, values: [[1]]}\n"
                   "process: {type: formula, drift: -x1, diffusion: 0, t_max: 3}\n" FORWARD
                   "integrator: dopri5, stop: 0.5 - x1, record: {integrals: {a: x1}}}\n",
                   "");
    CHECK_NEAR(read_last_value("run/mean_first_passage_time"), M_LN2, 1e-4);
    CHECK_NEAR(read_last_value("run/a"), 0.5, 1e-4);
}

/* The probability that W(t) + drift t has not reached `distance` by time t. */
static double compute_survival(double distance, double drift, double t)
{
    return gsl_cdf_ugaussian_P((distance - drift * t) / sqrt(t)) -
           exp(2 * drift * distance) * gsl_cdf_ugaussian_P((-distance - drift * t) / sqrt(t));
}

/* In each case the level is W(t) + t/2 - 1, so two steps give the exact distribution. */
static void test_first_passage_of_linear_level_is_exact_for_each_noise_type()
{
    const char *const cases[][2] = {
        {"drift: [0.5, 0]", "x1 - 1"},
        {"drift: 0", "0.6*x1 - 0.8*x2 + t/2 - 1"},
        {"drift: [1, 0], diffusion: [2, x2]", "3*(x1 - 2)"},
        {"drift: [0.5, 0], diffusion: [[1, 2, 0], [-0.4, -2, 0.8]]", "x1 + x2 - 1"},
    };
    for (size_t i = 0; i < sizeof cases / sizeof *cases; i++) {
        set_test_context("%s", cases[i][0]);
        run_experiment(FORMAT("data: {type: points, values: [[0, 0]]}\n"
                              "process: {type: formula, %s, t_max: 4}\n" FORWARD
                              "steps: 2, particles: 4e4, stop: %s, record: {bias: true, "
                              "integrals: {clock: 1}, observables: {level: %s}}}\n",
                              cases[i][0], cases[i][1], cases[i][1]),
                       "");
        check_estimate("run/survival", 1, compute_survival(1, 0.5, 4), 0);
        check_estimate("run/survival_bias", 1, 0, 1e-12);
        CHECK_NEAR(read_last_value("run/clock"), read_last_value("run/mean_first_passage_time"),
                   1e-12);
        const dataset times = read_dataset("run/first_passage_time");
        double early_count = 0, never_count = 0;
        for (size_t k = 0; k < times.count; k++) {
            early_count += times.values[k] < 0.7;
            never_count += isnan(times.values[k]) != 0;
        }
        CHECK_NEAR(1 - early_count / 4e4, compute_survival(1, 0.5, 0.7), 5 * 0.0025);
        CHECK_NEAR(never_count / 4e4, read_last_value("run/survival"), 1e-12);
    }
}

/* Without the correction the error would be about 0.58 sqrt(h) of the distance: 8% or more. */
static void test_first_passage_with_multiplicative_noise()
{
    run_experiment("data: {type: points, values: [[1]]}\n"
                   "process: {type: formula, drift: x1, diffusion: x1, t_max: 2}\n" FORWARD
                   "particles: 4e4, stop: x1 - e}\n",
                   "");
    check_estimate("run/survival", 1, compute_survival(1, 0.5, 2), 0);
}

static void test_particles_stop_on_a_curved_boundary()
{
    run_experiment(
        "data: {type: points, values: [[0, 0]]}\nprocess: {type: formula, t_max: 6}\n" FORWARD
        "particles: 2e4, stop: x1^2 + x2^2 - 1}\n",
        "");
    check_estimate("run/mean_first_passage_time", 0, 0.5, 0);
    const dataset x = read_dataset("run/samples");
    for (size_t i = 0; i < x.count; i += 2)
        CHECK_NEAR(hypot(x.values[i], x.values[i + 1]), 1, 1e-12);
}

/* The solution of dx = (1 + x^2) dt is infinite at t = pi / 2. */
static void test_stop_precedes_an_explosion()
{
    run_experiment(FROM_ORIGIN
                   "process: {type: formula, drift: 1 + x1^2, diffusion: 0.1, t_max: 3}\n" FORWARD
                   "particles: 2000, stop: x1 - 1}\n",
                   "");
    /* The noiseless time is atan(1), and the noise changes it by O(diffusion^2). */
    check_estimate("run/mean_first_passage_time", 0, M_PI / 4, 0.003);
}

static void test_particle_beyond_the_boundary_stops_at_the_start()
{
    run_experiment("data: {type: points, values: [[2], [-50]]}\nprocess: {type: formula}\n" FORWARD
                   "particles: 2, steps: 5, stop: x1}\n",
                   "");
    const double *times = read_dataset("run/first_passage_time").values;
    CHECK(times[0] == 0 && isnan(times[1]) && read_dataset("run/samples").values[0] == 2);
    CHECK_NEAR(read_last_value("run/mean_first_passage_time"), 0.5, 0);
}

static void test_point_start_has_work_but_no_free_energy()
{
    run_experiment(FROM_ORIGIN "process: {type: formula, potential: (x1 - t)^2/2}\n" FORWARD
                               "particles: 2000, record: {thermodynamics: true}}\n",
                   "");
    check_estimate("run/mean_work", 0, 1 / M_E, 0);
    CHECK(!has_dataset("run/free_energy_difference"));
}

/* The stiffness jumps from 1 to 4 and an offset of 5000 T appears, from a start that is not in
 * equilibrium. */
static void test_free_energy_of_a_quench()
{
    run_experiment("data: {type: gaussian, mean: [0.3], std: 2}\n"
                   "process: {type: formula, potential: (1 + 3*step(t - 0.37))*x1^2/2 + 1e4*t, "
                   "temperature: 2}\n" FORWARD "particles: 2e4, record: {thermodynamics: true}}\n",
                   "");
    check_estimate("run/free_energy_difference", 0, 1e4 + log(4), 0);
    check_estimate("run/mean_work", 0, 1e4 + 1.5 * (2 + 2.09 * exp(-0.74)), 0);
}

static void test_free_energy_error_covers_a_degenerate_sample()
{
    run_experiment(
        "data: {type: gaussian, mean: [0, 0, 0, 0]}\n"
        "process: {type: formula, potential: ((x1 - 10*t)^2 + x2^2 + x3^2 + x4^2)/2}\n" FORWARD
        "particles: 2000, steps: 50, record: {thermodynamics: true}}\n",
        "");
    const double estimate = read_last_value("run/free_energy_difference");
    CHECK(estimate > 5 && estimate < 2 * read_last_value("run/free_energy_difference_se"));
    check_estimate("run/mean_work", 0, 100 / M_E, 0);
    CHECK(!has_dataset("run/entropy") && *read_attribute("run", "entropy_omitted_for"));
}

/* The Ornstein-Uhlenbeck process from N(2, 1/4); the production is the decrease of the divergence
 * from N(0, 1). */
static void test_entropy_production_in_relaxation()
{
    const char *const processes[] = {"{type: vp, beta_min: 2, beta_max: 2}",
                                     "{type: formula, drift: -x1, diffusion: [[1, 1]]}"};
    for (size_t i = 0; i < sizeof processes / sizeof *processes; i++) {
        set_test_context("%s", processes[i]);
        run_experiment(FORMAT("data: {type: gaussian, mean: [2], std: 0.5}\nprocess: %s\n" FORWARD
                              "particles: 1e4, record: {thermodynamics: true}}\n",
                              processes[i]),
                       "");
        check_estimate("run/entropy_production_rate", 0, 6.25, 0);
        check_estimate("run/entropy_production", 1, 2.044712, 0);
        check_estimate("run/entropy", 1, log(2 * M_PI * M_E * (1 - 0.75 * exp(-2))) / 2, 0);
    }
}

static void test_measurements_are_bit_identical_for_any_thread_count()
{
    const char *yaml =
        "data: {type: gaussian}\nprocess: {type: formula, potential: (x1 - t)^2/2}\n" FORWARD
        "particles: 3001, record: {thermodynamics: true, integrals: {a: score1}}}\n"
        "  exit: {do: simulate, direction: forward, particles: 3001, stop: x1 - 1}\n";
    run_experiment(yaml, "--threads 1");
    run_experiment(yaml, "--threads 3 -o three.h5");
    check_same_results("test.h5", "three.h5");
}

static void test_invalid_measurements_are_rejected()
{
    const char *const cases[][2] = {
        {"record: {observables: [x1]}", "must map names to formulas"},
        {"record: {observables: {mean: x1}}", "another output or axis"},
        {"record: {observables: {a: x1}, integrals: {a: x1}}", "another output or axis"},
        {"record: {integrals: {a/b: x1}}", "starts with a letter"},
        {"record: {integrals: {a_se: x1}}", "is reserved"},
        {"record: {observables: {a: score2}}", "may use x1, score1, denoised1, log_density"},
        {"record: {observables: {a: denoised1}}", "only a linear process"},
        {"start: gaussian, record: {thermodynamics: true}", "density is then unknown"},
        {"stop: [x1]", "one formula"},
        {"stop: step(x1) - 0.5", "continuous formula"},
        {"stop: x1, record: {thermodynamics: true}", "without `stop`"},
    };
    for (size_t i = 0; i < sizeof cases / sizeof *cases; i++)
        check_rejected(FORMAT("data: gaussian\nprocess: formula\n" FORWARD "%s}\n", cases[i][0]),
                       cases[i][1]);
}

static void test_non_finite_values_fail_the_stage()
{
    const char *const cases[][2] = {{"record: {observables: {a: log(x1)}}", "a is nan"},
                                    {"stop: sqrt(x1) - 9", "stop is NaN"}};
    for (size_t i = 0; i < sizeof cases / sizeof *cases; i++) {
        const process_result run = try_experiment(
            FORMAT("data: gaussian\nprocess: formula\n" FORWARD "particles: 100, %s}\n",
                   cases[i][0]),
            "");
        CHECK(run.status == UND_FAILED);
        CHECK_CONTAINS(run.stderr_text, cases[i][1]);
    }
}

SUITE(measurements, TEST(test_point_start_has_work_but_no_free_energy),
      TEST(test_observables_and_integrals_of_brownian_motion),
      TEST(test_model_variables_and_stop_are_in_original_units),
      TEST(test_integral_bias_matches_the_trapezoidal_error),
      TEST(test_integral_under_adaptive_integrator_resolves_the_path),
      TEST(test_first_passage_of_linear_level_is_exact_for_each_noise_type),
      TEST(test_first_passage_with_multiplicative_noise),
      TEST(test_particles_stop_on_a_curved_boundary), TEST(test_stop_precedes_an_explosion),
      TEST(test_particle_beyond_the_boundary_stops_at_the_start),
      TEST(test_free_energy_of_a_quench), TEST(test_free_energy_error_covers_a_degenerate_sample),
      TEST(test_entropy_production_in_relaxation),
      TEST(test_measurements_are_bit_identical_for_any_thread_count),
      TEST(test_invalid_measurements_are_rejected), TEST(test_non_finite_values_fail_the_stage))
