/* Every shipped plugin passes the conformance checks that plugin-test runs on user plugins. */
#include "app/conformance/run_checks.h"
#include "app/yaml/yaml.h"
#include "harness/files.h"

#include <string.h>

typedef struct plugin_case {
    und_kind kind;
    const char *name, *keys;
    const char *data, *process; /* nullptr selects the checks' default fixture */
} plugin_case;

/* A plugin that is not listed is checked with its defaults. One with keys = nullptr needs an
 * earlier stage or an external model file, and is covered by the end-to-end or interop tests. */
static const plugin_case cases[] = {
    {UND_DATA, "file", .keys = "path: table.csv"},
    {UND_DATA, "formula", .keys = "log_density: -x1^4 - (x2 - x1)^2, box: [[-3, 3], [-6, 6]]"},
    {UND_DATA, "gaussian", .keys = "mean: [1, -2], covariance: [[2, 1], [1, 1]]"},
    {UND_DATA, "markov_chain", .keys = "length: 6, transition: [[0.9, 0.1], [0.3, 0.7]]"},
    {UND_DATA, "mixture", .keys = "means: [[-2, 0], [1, 1]], std: 0.5, weights: [1, 3]"},
    {UND_DATA, "points", .keys = "values: [[0, 1], [2, 1], [5, 1]]"},
    {UND_DATA, "sequences", .keys = "values: [[0, 1, 2], [2, 1, 0], [1, 1, 2]]"},
    {UND_DATA, "stage", .keys = nullptr},
    {UND_DATA, "text", .keys = "path: corpus.txt, length: 4"},
    {UND_PROCESS, "formula", .keys = "drift: [x2 - x1^3, -t * x2], diffusion: 1 + t"},
    {UND_PROCESS, "formula", .keys = "diffusion: [sqrt(1 + x1^2), t * x1 * x2]"},
    {UND_PROCESS, "formula",
     .keys = "diffusion: [[x2, sin(x1), 1], [x1^2, t, x1 * x2]], calculus: stratonovich"},
    {UND_PROCESS, "formula", .keys = "potential: x1^4 + t * x1 * x2^2"},
    {UND_PROCESS, "linear", .keys = "alpha: cos(pi * t / 2), sigma: sin(pi * t / 2)"},
    {UND_PROCESS, "linear", .keys = "alpha: exp(-t), sigma: sqrt(-expm1(-2 * t)), t_max: 5"},
    {UND_PROCESS, "ve", .keys = "schedule: brownian"},
    {UND_PROCESS, "ve", .keys = "schedule: edm"},
    {UND_PROCESS, "ve", .keys = "schedule: geometric"},
    {UND_PROCESS, "vp", .keys = "schedule: cosine"},
    {UND_PROCESS, "vp", .keys = "schedule: linear"},
    {UND_INTEGRATOR, "dpmpp", .keys = "order: 1"},
    {UND_INTEGRATOR, "dpmpp", .keys = "order: 2"},
    {UND_INTEGRATOR, "dpmpp", .keys = "order: 3"},
    {UND_INTEGRATOR, "edm", .keys = ""},
    {UND_INTEGRATOR, "edm", .keys = "churn: 40"},
    {UND_INTEGRATOR, "unipc", .keys = "order: 1"},
    {UND_INTEGRATOR, "unipc", .keys = "order: 2"},
    {UND_INTEGRATOR, "unipc", .keys = "order: 3"},
    {UND_MODEL, "gmm", .keys = "components: 2"},
    {UND_MODEL, "gmm", .keys = "", .data = "{type: moons, size: 60}"},
    {UND_MODEL, "mlp", .keys = ""},
    {UND_MODEL, "mlp", .keys = "hidden: 8, output: kernel"},
    {UND_MODEL, "mlp", .keys = "hidden: 8, output: paper"},
    {UND_MODEL, "mlp", .keys = "hidden: 8, output: released"},
    {UND_MODEL, "multiscale", .keys = "channels: 5, dense_units: 20, head_channels: 6"},
    {UND_MODEL, "multiscale", .keys = "layers: 0, dense_units: 20, time: embedding"},
    {UND_MODEL, "onnx", .keys = nullptr},
    {UND_DATA, "diffusers", .keys = nullptr},
    {UND_PROCESS, "diffusers", .keys = nullptr},
    {UND_MODEL, "diffusers", .keys = nullptr},
    {UND_MODEL, "trained", .keys = nullptr},
    {UND_MODEL, "transformer", .keys = "layers: 2, width: 16"},
    {UND_MODEL, "transformer", .keys = "layers: 1, width: 12, heads: 3"},
    {UND_MODEL, "unet", .keys = "channels: [4, 8], attention: [1]"},
    {UND_MODEL, "unet", .keys = "channels: [8, 12]"},
    {UND_MODEL, "unet", .keys = "channels: [4], time: bumps"},
    {UND_OBJECTIVE, "bound", .keys = ""},
    {UND_OBJECTIVE, "bound", .keys = "",
     .process = "{type: gaussian, steps: 8, schedule: learned}"},
    {UND_OBJECTIVE, "score_matching", .keys = ""},
    {UND_OBJECTIVE, "score_matching", .keys = "weighting: likelihood"},
    {UND_OBJECTIVE, "score_matching", .keys = "weighting: simple"},
    {UND_GUIDE, "denoise", .keys = "std: 0.5"},
    {UND_GUIDE, "denoise", .keys = "std: 0.5, matrix: [[1, 2]], candidates: 4"},
    {UND_GUIDE, "formula", .keys = "log_r: sin(x1), candidates: 4"},
    {UND_GUIDE, "formula", .keys = "log_r: sin(x1), method: paper"},
    {UND_GUIDE, "inpaint", .keys = "mask: [1, 0], candidates: 4"},
    {UND_GUIDE, "inpaint", .keys = "mask: [1, 0], method: paper"},
    {UND_METRIC, "kl", .keys = ""},
    {UND_METRIC, "kl", .keys = "cells: 4"},
    {UND_METRIC, "mmd", .keys = ""},
    {UND_METRIC, "mmd", .keys = "", .data = "{type: heartbeat, length: 10, period: 5}",
     .process = "binomial"},
    {UND_METRIC, "parzen", .keys = "",
     .data = "{type: file, path: images.idx, test_fraction: 0.2}"},
    {UND_METRIC, "sample_log_likelihood", .keys = ""},
    {UND_METRIC, "sample_log_likelihood", .keys = "", .data = UND_CATEGORICAL_FIXTURE_DATA,
     .process = "masked"},
};

static const und_node *parse_yaml(const char *yaml)
{
    und_error error;
    const und_node *node = nullptr;
    und_place location = {.file = get_test_path("test.yaml"), .line = 1, .column = 1};
    REQUIRE_OK(!yaml || und_yaml_parse(yaml, location, get_test_arena(), &node, &error), &error);
    return node;
}

static void check_plugin_case(const und_registry *registry, const plugin_case *test_case)
{
    und_error error = {};
    und_check_context check_context = {
        .setup = und_setup_create_standalone(registry, get_test_arena(), &error),
        .spec = parse_yaml(FORMAT("{type: %s, %s}", test_case->name, test_case->keys)),
        .data = parse_yaml(test_case->data),
        .process = parse_yaml(test_case->process),
    };
    set_test_context("%s {%s}", test_case->name, test_case->keys);
    check_true(und_conformance_run(&check_context, test_case->kind), error.message, __FILE__,
               __LINE__);
    CHECK(check_context.results != nullptr);
    for (const und_check_result *result = check_context.results; result; result = result->next)
        check_true(result->passed, result->text, __FILE__, __LINE__);
}

static void check_all_plugins(und_kind kind)
{
    und_error error;
    und_registry registry;
    REQUIRE_OK(und_registry_open(&registry, nullptr, 0, get_test_arena(), &error), &error);
    REQUIRE_OK(und_registry_load_all(&registry, &error), &error);
    for (size_t i = 0; i < registry.count; i++) {
        const und_plugin *plugin = registry.modules[i].plugin;
        if (plugin->kind != kind)
            continue;
        bool is_listed = false;
        for (const plugin_case *c = cases; c < cases + sizeof cases / sizeof *cases; c++)
            if (c->kind == kind && strcmp(c->name, plugin->name) == 0) {
                is_listed = true;
                if (c->keys)
                    check_plugin_case(&registry, c);
            }
        if (!is_listed)
            check_plugin_case(&registry, &(plugin_case){kind, plugin->name, .keys = ""});
    }
}

static void test_shipped_data_plugins_conform()
{
    write_text("table.csv", "a,b\n1,200\n2,500\n4,100\n8,900\n");
    write_text("corpus.txt", "the quick brown fox jumps over the lazy dog, and then over the log; "
                             "the dog jumps over the quick fox, and then over the brown log");
    check_all_plugins(UND_DATA);
}

static void test_shipped_processes_conform()
{
    check_all_plugins(UND_PROCESS);
}

static void test_shipped_models_conform()
{
    check_all_plugins(UND_MODEL);
}

static void test_shipped_integrators_conform()
{
    check_all_plugins(UND_INTEGRATOR);
}

static void test_shipped_guides_conform()
{
    check_all_plugins(UND_GUIDE);
}

static void test_shipped_objectives_conform()
{
    check_all_plugins(UND_OBJECTIVE);
}

static void test_shipped_metrics_conform()
{
    /* An IDX file of 30 images of 4 x 4 bytes. */
    unsigned char images[16 + 30 * 16] = {[2] = 8, [3] = 3, [7] = 30, [11] = 4, [15] = 4};
    for (size_t i = 16; i < sizeof images; i++)
        images[i] = (unsigned char)(i * i % 251);
    write_bytes("images.idx", images, sizeof images);
    check_all_plugins(UND_METRIC);
}

SUITE(conformance, TEST(test_shipped_metrics_conform), TEST(test_shipped_data_plugins_conform),
      TEST(test_shipped_processes_conform), TEST(test_shipped_models_conform),
      TEST(test_shipped_integrators_conform), TEST(test_shipped_guides_conform),
      TEST(test_shipped_objectives_conform))
