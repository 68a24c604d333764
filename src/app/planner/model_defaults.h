/* A model that is loaded from a `path` supplies the default data and process of its stage, through
 * the data and process plugins that have its name and also take a `path`. */
#ifndef UND_PLANNER_MODEL_DEFAULTS_H
#define UND_PLANNER_MODEL_DEFAULTS_H

#include "app/plugin_host/registry.h"

/* Returns the specification of the model's default component of `kind`, or nullptr. `support` is
 * the stage's: if it excludes chains, the plugin's `continuous` flag is set, if it has one. */
const und_node *und_find_model_default(const und_registry *registry, const und_node *model,
                                       und_kind kind, und_process_support support,
                                       und_arena *arena);

#endif
