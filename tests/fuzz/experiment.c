/* Parses an experiment up to each stage's settings, and checks the YAML emit/parse round trip. */
#include "app/experiment/experiment.h"
#include "app/experiment/inheritance.h"
#include "app/yaml/yaml.h"

#include <stdlib.h>
#include <string.h>

int LLVMFuzzerTestOneInput(const uint8_t *bytes, size_t size);

/* Stubs for the plugins that refer to stages. Only their parameter tables are read. */
static const und_param reference_params[] = {
    {.key = "stage", .type = UND_STAGE_REFERENCE},
    {.key = UND_RESULT_FILE_KEY, .type = UND_PATH},
    {},
};
static und_module modules[] = {
    {.plugin = &(const und_plugin){.kind = UND_DATA, .name = "stage", .params = reference_params}},
    {.plugin =
         &(const und_plugin){.kind = UND_MODEL, .name = "trained", .params = reference_params}},
};
static const und_registry registry = {.count = sizeof modules / sizeof *modules,
                                      .modules = modules};

static bool resolve_stage_configs(const und_node *root, und_arena *arena, und_error *error)
{
    und_experiment experiment = {};
    if (!und_experiment_read_tree(&experiment, &registry, root, arena, error))
        return false;
    for (size_t i = 0; i < experiment.stage_count; i++) {
        const und_stage_spec *stage_spec = &experiment.stage_specs[i];
        und_stage_config config;
        if (!und_stage_config_resolve(&experiment, stage_spec, stage_spec->sweep.point_count - 1,
                                      arena, &config, error))
            return false;
    }
    return true;
}

/* The parser may reject emitted text as a likely typo, but must never return a different tree. */
static void check_round_trip(const und_node *root, und_place origin, und_arena *arena)
{
    const und_node *reparsed;
    und_error error;
    if (und_yaml_parse(und_yaml_emit(root, 2, arena), origin, arena, &reparsed, &error) &&
        !und_node_equal(root, reparsed))
        abort();
}

int LLVMFuzzerTestOneInput(const uint8_t *bytes, size_t size)
{
    und_arena *arena = und_arena_new();
    const char *text = memcpy(und_alloc(arena, size + 1, 1), bytes, size);
    const und_place origin = {.file = "fuzz.yaml", .line = 1};
    und_error error = {};
    const und_node *root;
    bool parsed = und_yaml_parse(text, origin, arena, &root, &error);
    if (parsed)
        check_round_trip(root, origin, arena);
    if (!(parsed && resolve_stage_configs(root, arena, &error)) &&
        (error.status != UND_BAD_INPUT || !error.placed))
        abort();
    und_arena_free(arena);
    return 0;
}
