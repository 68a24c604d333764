/* Every integrator is run in random configurations. Each configuration is rejected with a message,
 * or converges. The environment variable COMBINATIONS sets how many accepted configurations are
 * tested for each integrator. */
#include "app/plugin_host/registry.h"
#include "harness/hdf5_reader.h"
#include "harness/result_assertions.h"
#include "harness/subprocess.h"

#include <math.h>
#include <stdlib.h>
#include <string.h>
#include <undiffuse/noise.h>

enum { DATA, PROCESS, MODEL, GRID, DYNAMICS, GUIDE, KIND_COUNT };
enum { DEFAULT_COMBINATION_COUNT = 3, MAX_ATTEMPTS = 200, MAX_CHOICES = 20 };

/* An empty string selects the default. */
static const char *const choices[KIND_COUNT][MAX_CHOICES] = {
    [DATA] = {"data: {type: gaussian, mean: [1, -1], covariance: [[1, 0.6], [0.6, 0.5]]},",
              "data: {type: mixture, means: [[-1, 0], [1, 1]], std: 0.5, weights: [0.3, 0.7]},",
              "data: {type: points, values: [[0, 1], [1, 0], [-1, -1]]},",
              "data: {type: gaussian, dim: 2, size: 5},"},
    [PROCESS] = {"", "process: {type: vp, schedule: cosine},", "process: sub_vp,", "process: flow,",
                 "process: {type: ve, sigma: 2},", "process: {type: ve, sigma_max: 10},",
                 "process: {type: ve, schedule: edm, t_max: 5},",
                 "process: {type: gaussian, steps: 400, schedule: cosine},",
                 "process: {type: gaussian, steps: 400, schedule: linear, beta_max: 0.05},"},
    [MODEL] = {"", "", "model: wiener,", "model: {type: perturbed, base: exact, bias: 0},"},
    [GRID] = {"", "", "grid: uniform,", "grid: log_snr,", "grid: karras,", "grid: quadratic,"},
    [DYNAMICS] = {"", "", "", "dynamics: ode,", "dynamics: sde,", "stochasticity: 0.5,",
                  "rotation: 0.5,", "final_denoise: true,", "direction: forward,",
                  "direction: forward, dynamics: ode,"},
    [GUIDE] = {"", "", "", "", "", "guide: {type: label, label: 1},",
               "guide: {type: denoise, std: 1, observed: {type: points, values: [[0.5, 0]]}},",
               ("guide: {type: inpaint, mask: [1, 0], candidates: 16, observed: {type: points, "
                "values: [[1, 0]]}},")},
};

static const char *generate_random_keys(const char *integrator, uint64_t seed)
{
    double u[KIND_COUNT];
    und_particle_uniforms(&(und_noise){.key = und_noise_key_for(seed, integrator)}, 0, KIND_COUNT,
                          u);
    const char *keys = integrator;
    for (size_t kind = 0; kind < KIND_COUNT; kind++) {
        size_t count = 0;
        while (choices[kind][count])
            count++;
        keys = FORMAT("%s %s", keys, choices[kind][(size_t)(u[kind] * count)]);
    }
    return keys;
}

/* With four times the steps, the discretization error must be small or must have decreased. If the
 * exact value is unknown, the two step counts must agree. */
static void check_convergence(const char *name, const double *scales)
{
    const char *path = FORMAT("run/%s", name), *exact_path = FORMAT("run/%s_exact", name);
    const double *coarse = read_file_dataset("coarse.h5", path).values; /* [time][dim] */
    const double *exact = has_dataset(exact_path) ? read_dataset(exact_path).values : nullptr;
    const double relative_tolerance = 0.03;
    const double max_error_ratio = 0.6;
    for (size_t i = 2; i < 4; i++) {
        const double bias_tolerance = relative_tolerance * scales[i - 2];
        if (exact)
            check_estimate(path, i, exact[i],
                           fmax(bias_tolerance, max_error_ratio * fabs(coarse[i] - exact[i])));
        else
            check_estimate(path, i, coarse[i], 2 * bias_tolerance);
    }
}

/* Returns false if the configuration is rejected. */
static bool try_configuration(const char *keys, int steps, const char *output_path)
{
    process_result run =
        try_experiment(FORMAT("stages:\n  run: {do: simulate, %s particles: %d, steps: %d}\n", keys,
                              strstr(keys, "inpaint") ? 256 : 1024, steps),
                       FORMAT("--threads 1 -o %s", output_path));
    set_test_context("%s\n%s", keys, run.stderr_text);
    if (run.status == UND_BAD_INPUT) {
        CHECK_CONTAINS(run.stderr_text, "test.yaml:2:");
        return false;
    }
    return CHECK(run.status == UND_OK);
}

/* Returns false if the configuration is rejected. */
static bool check_configuration(const char *keys)
{
    if (!try_configuration(keys, 100, "coarse.h5") || !try_configuration(keys, 400, "test.h5"))
        return false;
    const double *variance = read_dataset("run/variance").values + 2;
    CHECK(isfinite(variance[0]) && isfinite(variance[1]));
    const double stds[] = {fmax(sqrt(variance[0]), 1), fmax(sqrt(variance[1]), 1)};
    check_convergence("mean", stds);
    check_convergence("variance", (const double[]){stds[0] * stds[0], stds[1] * stds[1]});
    return true;
}

/* `integrator` is the stage's key and value, or empty for the default. */
static void check_random_configurations(const char *integrator)
{
    const char *requested_count = getenv("COMBINATIONS");
    const size_t count =
        requested_count ? strtoul(requested_count, nullptr, 10) : DEFAULT_COMBINATION_COUNT;
    size_t accepted_count = 0;
    for (uint64_t seed = 0; accepted_count < count && seed < count * MAX_ATTEMPTS; seed++) {
        const char *keys = generate_random_keys(integrator, seed);
        /* A Gaussian fit has its data's moments, but not those of a posterior or a population. */
        if (!strstr(keys, "wiener") || !(strstr(keys, "guide") || strstr(keys, "size")))
            accepted_count += check_configuration(keys);
    }
    set_test_context("%s accepted too few configurations; extend `choices`", integrator);
    CHECK(accepted_count == count);
}

static bool is_categorical_only(const char *name)
{
    static const char *const names[] = {"first_hitting", "remask", "tau_leaping", "unmask"};
    for (size_t i = 0; i < sizeof names / sizeof *names; i++)
        if (strcmp(name, names[i]) == 0)
            return true;
    return false;
}

/* Returns false if every categorical process is rejected. */
static bool check_categorical_configurations(const char *integrator)
{
    static const char *const processes[] = {"masked", "{type: uniform, schedule: cosine}"};
    /* Both sites are equal with probability (0.9 + 0.7) / 2. The bias is of order 1 / steps. */
    const double repeat_probability = 0.8, bias_tolerance = 0.01;
    bool is_accepted = false;
    for (size_t i = 0; i < sizeof processes / sizeof *processes; i++) {
        const char *keys = FORMAT("%s process: %s, data: {type: markov_chain, length: 2, "
                                  "transition: [[0.9, 0.1], [0.3, 0.7]]},",
                                  integrator, processes[i]);
        if (!try_configuration(keys, 400, "test.h5"))
            continue;
        is_accepted = true;
        check_estimate("run/repeat_fraction", 0, repeat_probability, bias_tolerance);
    }
    return is_accepted;
}

static void test_random_configuration_is_rejected_or_converges()
{
    und_error error;
    und_registry registry;
    REQUIRE_OK(und_registry_open(&registry, nullptr, 0, get_test_arena(), &error), &error);
    REQUIRE_OK(und_registry_load_all(&registry, &error), &error);
    for (size_t i = 0; i < registry.count; i++) {
        const und_plugin *plugin = registry.modules[i].plugin;
        if (plugin->kind != UND_INTEGRATOR)
            continue;
        const char *integrator = FORMAT("integrator: %s,", plugin->name);
        const bool supports_symbols = check_categorical_configurations(integrator);
        if (is_categorical_only(plugin->name))
            CHECK(supports_symbols);
        else
            check_random_configurations(integrator);
    }
    check_random_configurations("integrator: {type: dpmpp, order: 3},");
    check_random_configurations("");
}

SUITE(random_configurations, TEST(test_random_configuration_is_rejected_or_converges))
