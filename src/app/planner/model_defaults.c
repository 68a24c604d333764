#include "app/planner/model_defaults.h"

#include <string.h>

static bool has_param(const und_module *module, const char *key, und_param_type type)
{
    for (const und_param *row = module ? module->plugin->params : nullptr; row && row->key; row++)
        if (row->type == type && strcmp(row->key, key) == 0)
            return true;
    return false;
}

const und_node *und_find_model_default(const und_registry *registry, const und_node *model,
                                       und_kind kind, und_process_support support, und_arena *arena)
{
    const und_node *path = und_node_get(model, "path");
    const char *name = path ? und_node_type(model) : nullptr;
    const und_module *module = name ? und_registry_find(registry, kind, name) : nullptr;
    if (!has_param(module, "path", UND_PATH))
        return nullptr;
    const und_node *spec = und_node_with(arena, nullptr, "type", und_node_get(model, "type"));
    spec = und_node_with(arena, spec, "path", path);
    if (support.time_domains == UND_SET_OF(UND_CONTINUOUS_TIME) &&
        has_param(module, "continuous", UND_FLAG))
        spec = und_node_with(arena, spec, "continuous", und_node_text(arena, "true"));
    return spec;
}
