/* The plugins that were found, keyed by kind and name. An installed plugin is loaded on first use,
 * so that start-up time does not grow with their number. Not thread-safe. */
#ifndef UND_PLUGIN_HOST_REGISTRY_H
#define UND_PLUGIN_HOST_REGISTRY_H

#include <undiffuse/plugin.h>

typedef struct und_module {
    const und_plugin *plugin; /* nullptr until loaded */
    const char *path;
    /* Until it is loaded, what its directory and file name indicate. */
    und_kind expected_kind;
    const char *expected_name;
} und_module;

typedef struct und_registry {
    und_arena *arena;
    size_t count;
    und_module *modules; /* sorted by kind, then name */
} und_registry;

/* Lists the installed plugins, and loads those in `directories` and in UNDIFFUSE_PLUGIN_PATH. */
bool und_registry_open(und_registry *registry, const char *const *directories,
                       size_t directory_count, und_arena *arena, und_error *error);

/* Loads the remaining modules. Call it before iterating over registry->modules. */
bool und_registry_load_all(const und_registry *registry, und_error *error);

/* Loads one file without registering it. */
bool und_module_load(const char *path, und_module *module, und_error *error);

/* Registers a module, replacing any other with the same kind and name. */
void und_registry_insert(und_registry *registry, und_module module);

/* Lower-case letters, digits and underscores, starting with a letter. */
bool und_is_plugin_name(const char *name);

/* Returns the suggestion that ends the error message for an unknown plugin `name` of `kind`. */
const char *und_registry_suggest(const und_registry *registry, und_kind kind, const char *name,
                                 und_arena *arena);

/* Returns a loaded module, or nullptr if no plugin matches or it cannot be loaded. In that case
 * und_registry_suggest gives the cause. */
const und_module *und_registry_find(const und_registry *registry, und_kind kind, const char *name);

#endif
