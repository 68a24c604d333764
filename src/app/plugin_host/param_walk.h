/* Visits the keys of a configuration tree together with the parameter rows that declare them,
 * without parsing values or creating components. */
#ifndef UND_PLUGIN_HOST_PARAM_WALK_H
#define UND_PLUGIN_HOST_PARAM_WALK_H

#include "app/plugin_host/registry.h"

typedef struct und_param_walk {
    const und_registry *registry;
    und_arena *arena;
    /* Called for each key of `map` that has a `row` in the flattened `table`. Returning false ends
     * the walk. */
    bool (*visit)(void *context, const und_param *table, const und_param *row, const und_node *map);
    void *context;
} und_param_walk;

/* Each returns false if a visit did. Keys are visited depth first, in their written order. */

/* Walks a map that `table` describes, and the components inside it. */
bool und_walk_params(const und_param_walk *walk, const und_param *table, const und_node *map);
bool und_walk_component(const und_param_walk *walk, und_kind kind, const und_node *spec);
/* Walks a tree that no table describes. A map with a `type` is visited with the table of every
 * plugin of that name, whatever its kind. */
bool und_walk_untyped(const und_param_walk *walk, const und_node *node);

/* Returns the row for `key` in a flattened table, or nullptr. */
const und_param *und_params_find_row(const und_param *table, const char *key);

#endif
