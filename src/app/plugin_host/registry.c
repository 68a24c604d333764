#include "app/plugin_host/registry.h"

#include "app/io/library_directory.h"
#include "app/plugin_host/kinds.h"

#include <dirent.h>
#include <dlfcn.h>
#include <errno.h>
#include <fnmatch.h>
#include <stdlib.h>
#include <string.h>
#include <undiffuse/dynamic_array.h>

bool und_is_plugin_name(const char *name)
{
    return name && *name >= 'a' && *name <= 'z' &&
           !name[strspn(name, "abcdefghijklmnopqrstuvwxyz0123456789_")];
}

/* Returns the first parameter that has an invalid definition or an offset outside the plugin's
 * struct, or nullptr. */
static const und_param *find_invalid_param(const und_param *table, size_t offset, size_t size)
{
    for (const und_param *param = table; param && param->key; param++) {
        bool is_nested = param->type == UND_GROUP || param->type == UND_INCLUDE;
        if (param->type > UND_STAGE_REFERENCE || param->kind >= UND_KIND_COUNT ||
            offset + param->offset >= size ||
            (param->type == UND_CHOICE && !(param->choices && *param->choices)) ||
            (is_nested && find_invalid_param(param->table, offset + param->offset, size)))
            return param;
    }
    return nullptr;
}

static bool check_plugin(const und_plugin *plugin, const char *path, und_error *error)
{
    if (plugin->abi_version != UND_ABI_VERSION)
        return und_fail(error, UND_BAD_INPUT,
                        "%s was built for plugin ABI version %u, and this program has version %d; "
                        "rebuild it against this program's headers",
                        path, plugin->abi_version, UND_ABI_VERSION);
    if (!und_is_plugin_name(plugin->name))
        return und_fail(error, UND_BAD_INPUT,
                        "%s has .name = \"%s\", but needs a .name of lower-case letters, digits "
                        "and underscores",
                        path, plugin->name ? plugin->name : "");
    if (plugin->kind >= UND_KIND_COUNT || !plugin->summary || !plugin->create.data)
        return und_fail(error, UND_BAD_INPUT,
                        "%s must set .kind, .summary and .create in its undiffuse_plugin", path);
    const und_param *param = find_invalid_param(plugin->params, 0, plugin->size);
    return !param ||
           und_fail(error, UND_BAD_INPUT,
                    "%s has an invalid definition of parameter \"%s\"; check its type, its "
                    "choices, and that .size is the size of the struct that contains it",
                    path, param->key);
}

/* Libraries stay loaded until the program ends, since arenas may hold their clean-up functions. */
static void *open_library(const char *path, und_error *error)
{
    /* dlopen would search the system library path for a name without a slash. */
    char *full_path = realpath(path, nullptr);
    void *library = full_path ? dlopen(full_path, RTLD_NOW | RTLD_LOCAL) : nullptr;
    if (!full_path)
        und_fail(error, UND_BAD_INPUT, "cannot load the plugin %s: %s", path, strerror(errno));
    else if (!library)
        und_fail(error, UND_BAD_INPUT,
                 "cannot load the plugin %s (%s); rebuild it, or move the file", path, dlerror());
    free(full_path);
    return library;
}

bool und_module_load(const char *path, und_module *module, und_error *error)
{
    void *library = open_library(path, error);
    const und_plugin *plugin = library ? dlsym(library, "undiffuse_plugin") : nullptr;
    if (library && !plugin)
        und_fail(error, UND_BAD_INPUT,
                 "%s is not a plugin: it lacks the symbol undiffuse_plugin; define that as "
                 "<undiffuse/plugin.h> declares it, or move the file",
                 path);
    *module = (und_module){.plugin = plugin, .path = path};
    return plugin && check_plugin(plugin, path, error);
}

static bool load_once(und_module *module, und_error *error)
{
    if (module->plugin)
        return true;
    und_module loaded;
    if (!und_module_load(module->path, &loaded, error))
        return false;
    *module = loaded;
    return true;
}

static und_kind get_kind(const und_module *module)
{
    if (module->plugin)
        return module->plugin->kind;
    return module->expected_kind;
}

static const char *get_name(const und_module *module)
{
    return module->plugin ? module->plugin->name : module->expected_name;
}

static int compare_modules(const void *a, const void *b)
{
    if (get_kind(a) != get_kind(b))
        return get_kind(a) < get_kind(b) ? -1 : 1;
    return strcmp(get_name(a), get_name(b));
}

bool und_registry_load_all(const und_registry *registry, und_error *error)
{
    for (size_t i = 0; i < registry->count; i++)
        if (!load_once(&registry->modules[i], error))
            return false;
    return true;
}

/* Loads only the modules whose file names match. */
static const und_module *find_listed_module(const und_registry *registry, und_kind kind,
                                            const char *name)
{
    const und_module key = {.expected_kind = kind, .expected_name = name};
    for (size_t i = 0; i < registry->count; i++) {
        und_module *module = &registry->modules[i];
        if (compare_modules(module, &key) == 0 && load_once(module, &(und_error){}) &&
            compare_modules(module, &key) == 0)
            return module;
    }
    return nullptr;
}

static bool is_name_listed(const und_registry *registry, const char *name)
{
    for (size_t i = 0; i < registry->count; i++)
        if (strcmp(get_name(&registry->modules[i]), name) == 0)
            return true;
    return false;
}

const und_module *und_registry_find(const und_registry *registry, und_kind kind, const char *name)
{
    /* An installed file need not be named after its plugin. */
    if (!is_name_listed(registry, name))
        und_registry_load_all(registry, &(und_error){});
    return find_listed_module(registry, kind, name);
}

const char *und_registry_suggest(const und_registry *registry, und_kind kind, const char *name,
                                 und_arena *arena)
{
    und_error error = {};
    if (!und_registry_load_all(registry, &error))
        return und_format(arena, "%s", error.message);
    const char **names = und_alloc(arena, registry->count, sizeof *names);
    size_t count = 0;
    for (size_t i = 0; i < registry->count; i++)
        if (registry->modules[i].plugin->kind == kind)
            names[count++] = registry->modules[i].plugin->name;
    return und_suggest(arena, name, names, count);
}

void und_registry_insert(und_registry *registry, und_module module)
{
    und_module *modules = und_alloc(registry->arena, registry->count + 1, sizeof *modules);
    size_t count = 0;
    for (size_t i = 0; i < registry->count; i++)
        if (compare_modules(&registry->modules[i], &module) != 0)
            modules[count++] = registry->modules[i];
    modules[count++] = module;
    qsort(modules, count, sizeof *modules, compare_modules);
    registry->modules = modules;
    registry->count = count;
}

static bool add_file(und_registry *registry, const char *path, und_error *error)
{
    und_module module = {};
    if (!und_module_load(path, &module, error))
        return false;
    const und_plugin *plugin = module.plugin;
    const und_module *existing = find_listed_module(registry, plugin->kind, plugin->name);
    if (!existing)
        und_registry_insert(registry, module);
    /* The same file loaded through two paths is not a conflict. */
    return !existing || existing->plugin == plugin ||
           und_fail(error, UND_BAD_INPUT,
                    "%s and %s both define the %s \"%s\"; rename or remove one of them", path,
                    existing->path, und_kind_name(plugin->kind), plugin->name);
}

static int is_module_file(const struct dirent *entry)
{
    return fnmatch("*.so", entry->d_name, FNM_PERIOD) == 0;
}

static void list_installed_file(und_registry *registry, und_kind kind, const char *path)
{
    char *name = und_format(registry->arena, "%s", strrchr(path, '/') + 1);
    *strrchr(name, '.') = '\0';
    registry->modules =
        und_array_grow(registry->arena, registry->modules, registry->count, sizeof(und_module));
    registry->modules[registry->count++] =
        (und_module){.path = path, .expected_kind = kind, .expected_name = name};
}

/* `installed_kind` is nullptr for a user's directory, whose files are loaded at once. */
static bool add_directory(und_registry *registry, const char *directory,
                          const und_kind *installed_kind, bool is_required, und_error *error)
{
    struct dirent **entries;
    int count = scandir(directory, &entries, is_module_file, alphasort);
    if (count < 0)
        return (!is_required && errno == ENOENT) ||
               und_fail(error, UND_BAD_INPUT, "cannot read the plugin directory %s: %s", directory,
                        strerror(errno));
    bool ok = true;
    for (int i = 0; i < count; i++) {
        const char *path = und_format(registry->arena, "%s/%s", directory, entries[i]->d_name);
        if (installed_kind)
            list_installed_file(registry, *installed_kind, path);
        else
            ok = ok && add_file(registry, path, error);
        free(entries[i]);
    }
    free(entries);
    return ok;
}

static bool add_installed_plugins(und_registry *registry, und_error *error)
{
    const char *root = und_format(registry->arena, "%s/undiffuse-plugins",
                                  und_get_library_directory(registry->arena));
    for (und_kind kind = 0; kind < UND_KIND_COUNT; kind++) {
        const char *directory =
            und_format(registry->arena, "%s/%s", root, und_kind_descriptors[kind].directory);
        if (!add_directory(registry, directory, &kind, false, error))
            return false;
    }
    if (!registry->count)
        return und_fail(error, UND_FAILED,
                        "no plugins are installed in %s; run `make install` again", root);
    qsort(registry->modules, registry->count, sizeof(und_module), compare_modules);
    return true;
}

bool und_registry_open(und_registry *registry, const char *const *directories,
                       size_t directory_count, und_arena *arena, und_error *error)
{
    *registry = (und_registry){.arena = arena};
    if (!add_installed_plugins(registry, error))
        return false;
    for (size_t i = 0; i < directory_count; i++)
        if (!add_directory(registry, directories[i], nullptr, true, error))
            return false;

    /* A directory that does not exist is skipped. An empty entry is skipped too, and does not mean
     * the current directory, which may contain untrusted files. */
    const char *search_path = getenv("UNDIFFUSE_PLUGIN_PATH");
    char *remaining_path = search_path ? und_format(arena, "%s", search_path) : nullptr;
    for (const char *directory = strsep(&remaining_path, ":"); directory;
         directory = strsep(&remaining_path, ":"))
        if (*directory && !add_directory(registry, directory, nullptr, false, error))
            return false;
    return true;
}
