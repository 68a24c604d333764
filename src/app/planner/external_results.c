#include "app/planner/external_results.h"

#include "app/plugin_host/param_walk.h"
#include "app/results/reader.h"
#include "app/yaml/yaml.h"

#include <string.h>

typedef struct stage_location {
    const char *file, *stage;
} stage_location;

static bool read_location(const und_setup *setup, und_stage_reference reference,
                          stage_location *location)
{
    const und_param params[] = {
        {.key = UND_RESULT_FILE_KEY, .type = UND_PATH, .offset = offsetof(stage_location, file)},
        {.key = reference.key,
         .type = UND_STAGE_REFERENCE,
         .offset = offsetof(stage_location, stage)},
        {},
    };
    const und_node *keys = nullptr;
    for (const und_param *row = params; row->key; row++)
        keys = und_node_with(setup->arena, keys, row->key,
                             und_node_get(reference.component, row->key));
    return und_params_read(params, keys, "the stage reference", location, setup->arena,
                           setup->error);
}

static bool is_reference_key_name(const char *key)
{
    return strstr(key, "path") || strstr(key, "file") || strcmp(key, "stage") == 0;
}

static bool has_reference_key_name(const und_node *node)
{
    for (size_t i = 0; i < node->count; i++)
        if ((node->kind == UND_MAP && is_reference_key_name(node->keys[i]->text)) ||
            has_reference_key_name(node->items[i]))
            return true;
    return false;
}

/* The type of a text or free-form value does not show how the plugin uses it, so such a value is
 * also rejected if a key's name suggests a reference. */
static bool is_self_contained(void *, const und_param *, const und_param *row, const und_node *map)
{
    if (row->type == UND_TEXT || row->type == UND_ANY)
        return !is_reference_key_name(row->key) &&
               !has_reference_key_name(und_node_get(map, row->key));
    return row->type != UND_PATH && row->type != UND_STAGE_REFERENCE;
}

/* Removes each key of `stored` whose value refers to a file or a stage. The walk is untyped because
 * the stored `do` is untrusted, and a plugin may create any value as any kind of component. */
static const und_node *remove_references(const und_registry *registry, const und_node *stored,
                                         und_arena *arena)
{
    const und_param_walk walk = {.registry = registry, .arena = arena, .visit = is_self_contained};
    const und_node *config = stored;
    for (size_t i = 0; stored->kind == UND_MAP && i < stored->count; i++)
        if (!und_walk_untyped(&walk, stored->items[i]))
            config = und_node_with(arena, config, stored->keys[i]->text, nullptr);
    return config;
}

static const und_result_reader *open_stage(const und_setup *setup, const und_registry *registry,
                                           stage_location location, const und_node **config)
{
    und_arena *arena = setup->arena;
    und_error *error = setup->error;
    const und_result_reader *reader = und_note_input(setup, location.file)
                                          ? und_result_reader_open(location.file, arena, error)
                                          : nullptr;
    const und_group_info *root =
        reader ? und_result_reader_read_group(reader, "/", arena, error) : nullptr;
    if (!root)
        return nullptr;
    if (!und_group_has_child(root, location.stage)) {
        und_fail(error, UND_BAD_INPUT, "%s has no stage \"%s\"; %s", location.file, location.stage,
                 und_suggest(arena, location.stage, root->children, root->child_count));
        return nullptr;
    }
    const und_group_info *group =
        und_result_reader_read_group(reader, location.stage, arena, error);
    if (!group)
        return nullptr;
    if (group->point_count > 1) {
        und_fail(error, UND_BAD_INPUT,
                 "stage \"%s\" of %s is a sweep of %zu points; use it from a later stage of the "
                 "same experiment, or rerun it with a single point",
                 location.stage, location.file, group->point_count);
        return nullptr;
    }
    const char *text = und_group_get_attribute(group, "settings");
    und_place origin = {.file = und_format(arena, "%s, stage %s", location.file, location.stage)};
    if (!und_yaml_parse(text ? text : "{}", origin, arena, config, error))
        return nullptr;
    *config = remove_references(registry, *config, arena);
    return reader;
}

bool und_external_result_read(const und_setup *setup, const und_registry *registry,
                              const char *file, const char *stage, const char *name,
                              und_result *result)
{
    const und_node *config;
    const und_result_reader *reader =
        open_stage(setup, registry, (stage_location){file, stage}, &config);
    if (!reader ||
        !und_result_reader_read_output(reader, stage, 0, name, setup->arena, result, setup->error))
        return false;
    result->data = nullptr;
    result->settings = config;
    return true;
}

bool und_external_result_read_referenced(const und_setup *setup, const und_registry *registry,
                                         und_stage_reference reference, const char *name,
                                         und_result *result)
{
    stage_location location;
    return read_location(setup, reference, &location) &&
           und_external_result_read(setup, registry, location.file, location.stage, name, result);
}

bool und_external_result_inherit_config(const und_setup *setup, const und_registry *registry,
                                        und_stage_reference reference, const und_node **config,
                                        const und_node **data_seed)
{
    stage_location location;
    const und_node *component = reference.component;
    const und_node *external_config;
    if (!read_location(setup, reference, &location) ||
        !open_stage(setup, registry, location, &external_config))
        return und_node_locate(component, setup->error);
    const und_node *process = und_node_get(external_config, "process");
    if (!process && !und_node_get(*config, "process"))
        return und_node_refuse(
            component, setup->error,
            "stage \"%s\" in %s is damaged: attribute `settings` has no `process` key, or its "
            "process came from a file, which is not trusted; set `process` in this stage",
            location.stage, location.file);
    if (!und_node_get(*config, "process"))
        *config = und_node_with(setup->arena, *config, "process", process);
    if (und_node_get(*config, "data"))
        return true;
    if (!und_node_get(external_config, "data") || !und_node_get(external_config, "seed"))
        return und_node_refuse(
            component, setup->error,
            "the data of stage \"%s\" in %s came from a file or a stage, and such references in a "
            "result file are not trusted; set `data` in this stage",
            location.stage, location.file);
    *config = und_node_with(setup->arena, *config, "data", und_node_get(external_config, "data"));
    *data_seed = und_node_get(external_config, "seed");
    return true;
}
