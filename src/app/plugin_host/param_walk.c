#include "app/plugin_host/param_walk.h"

#include <string.h>

const und_param *und_params_find_row(const und_param *table, const char *key)
{
    for (const und_param *row = table; row->key; row++)
        if (strcmp(row->key, key) == 0)
            return row;
    return nullptr;
}

/* If `is_recursive` is false, descends only into groups. */
static bool walk_table(const und_param_walk *walk, const und_param *table, const und_node *map,
                       bool is_recursive)
{
    if (map->kind != UND_MAP)
        return true;
    table = und_params_flatten(table, walk->arena);
    for (size_t i = 0; i < map->count; i++) {
        const und_param *row = und_params_find_row(table, map->keys[i]->text);
        const und_node *value = map->items[i];
        bool ok = !row || walk->visit(walk->context, table, row, map);
        if (ok && row && row->type == UND_GROUP)
            ok = walk_table(walk, row->table, value, is_recursive);
        else if (ok && is_recursive)
            ok = row && row->type == UND_COMPONENT ? und_walk_component(walk, row->kind, value)
                                                   : und_walk_untyped(walk, value);
        if (!ok)
            return false;
    }
    return true;
}

bool und_walk_params(const und_param_walk *walk, const und_param *table, const und_node *map)
{
    return walk_table(walk, table, map, true);
}

static const und_module *find_module(const und_param_walk *walk, und_kind kind,
                                     const und_node *spec)
{
    const char *name = spec->kind == UND_MAP ? und_node_type(spec) : nullptr;
    return name ? und_registry_find(walk->registry, kind, name) : nullptr;
}

bool und_walk_component(const und_param_walk *walk, und_kind kind, const und_node *spec)
{
    const und_module *module = find_module(walk, kind, spec);
    return module ? und_walk_params(walk, module->plugin->params, spec)
                  : und_walk_untyped(walk, spec);
}

/* Descends once, not once per matching plugin, which would take exponential time in the depth. */
bool und_walk_untyped(const und_param_walk *walk, const und_node *node)
{
    for (und_kind kind = 0; kind < UND_KIND_COUNT; kind++) {
        const und_module *module = find_module(walk, kind, node);
        if (module && !walk_table(walk, module->plugin->params, node, false))
            return false;
    }
    for (size_t i = 0; i < node->count; i++)
        if (!und_walk_untyped(walk, node->items[i]))
            return false;
    return true;
}
