/* undiffuse plugin-new: copies a template and its Makefile into a new directory. */
#include "app/cli/commands.h"
#include "app/io/library_directory.h"
#include "app/plugin_host/kinds.h"
#include "app/plugin_host/registry.h"
#include "lib/config/kind_table.h"

#include <errno.h>
#include <limits.h>
#include <stdio.h>
#include <string.h>
#include <sys/stat.h>
#include <unistd.h>

typedef struct substitution {
    const char *pattern, *replacement;
} substitution;

static void write_line(const char *line, const substitution *substitutions, FILE *destination)
{
    while (*line) {
        const substitution *match = substitutions;
        while (match->pattern && strncmp(line, match->pattern, strlen(match->pattern)) != 0)
            match++;
        if (match->pattern)
            fputs(match->replacement, destination);
        else
            fputc(*line, destination);
        line += match->pattern ? strlen(match->pattern) : 1;
    }
}

static bool copy_template(const char *template_path, const char *path,
                          const substitution *substitutions, const und_invocation *invocation)
{
    template_path = und_format(invocation->arena, "%s/undiffuse-plugins/templates/%s",
                               und_get_library_directory(invocation->arena), template_path);
    FILE *source = fopen(template_path, "r");
    if (!source)
        return und_fail(invocation->error, UND_FAILED,
                        "cannot read %s: %s; run `make install` again", template_path,
                        strerror(errno));
    FILE *destination = fopen(path, "wx");
    char line[LINE_MAX];
    while (destination && fgets(line, sizeof line, source))
        write_line(line, substitutions, destination);
    bool ok = destination && fclose(destination) == 0;
    if (!ok)
        und_fail(invocation->error, UND_FAILED, "cannot write %s: %s", path, strerror(errno));
    fclose(source);
    return ok;
}

static bool parse_kind(const char *kind_name, und_kind *kind, const und_invocation *invocation)
{
    const char *names[UND_KIND_COUNT];
    for (*kind = 0; *kind < UND_KIND_COUNT; ++*kind) {
        names[*kind] = und_kind_name(*kind);
        if (strcmp(names[*kind], kind_name) == 0)
            return true;
    }
    return und_fail(invocation->error, UND_BAD_INPUT, "unknown plugin kind \"%s\"; %s", kind_name,
                    und_suggest(invocation->arena, kind_name, names, UND_KIND_COUNT));
}

static bool check_name(const char *name, und_kind kind, const und_invocation *invocation)
{
    if (!und_is_plugin_name(name))
        return und_fail(invocation->error, UND_BAD_INPUT,
                        "invalid plugin name \"%s\"; start with a lowercase letter, and use only "
                        "lowercase letters, digits and underscores",
                        name);
    und_registry registry;
    if (!und_registry_open(&registry, nullptr, 0, invocation->arena, invocation->error))
        return false;
    const und_module *existing = und_registry_find(&registry, kind, name);
    return !existing || und_fail(invocation->error, UND_BAD_INPUT,
                                 "%s already defines the %s \"%s\"; choose another name",
                                 existing->path, und_kind_name(kind), name);
}

/* The Makefile runs its tests with this executable, which need not be on the PATH. */
static const char *get_executable_path(und_arena *arena)
{
    char *path = und_alloc(arena, PATH_MAX, 1);
    return readlink("/proc/self/exe", path, PATH_MAX - 1) > 0 ? path : "undiffuse";
}

static bool execute_plugin_new(const und_invocation *invocation)
{
    und_arena *arena = invocation->arena;
    const char *name = invocation->operands[1];
    und_kind kind;
    if (!parse_kind(invocation->operands[0], &kind, invocation) ||
        !check_name(name, kind, invocation))
        return false;
    if (mkdir(name, ACCESSPERMS) != 0)
        return und_fail(
            invocation->error, UND_BAD_INPUT,
            "cannot create directory ./%s: %s; choose another name or working directory", name,
            strerror(errno));

    const substitution substitutions[] = {
        {"\"template\"", und_format(arena, "\"%s\"", name)},
        {"@NAME@", name},
        {"@PROGRAM@", get_executable_path(arena)},
        {"@LIBDIR@", und_get_library_directory(arena)},
        {},
    };
    if (!copy_template(und_kind_descriptors[kind].template_name,
                       und_format(arena, "%s/%s.c", name, name), substitutions, invocation) ||
        !copy_template("plugin.mk", und_format(arena, "%s/Makefile", name), substitutions,
                       invocation))
        return false;
    printf("Wrote %s/%s.c, a working %s to edit, and its Makefile.\n"
           "Build and test it:  make -C %s check\n"
           "Use it:             name the %s `%s` in an experiment, and run with --plugin-dir %s\n",
           name, name, und_kind_name(kind), name, und_kind_name(kind), name, name);
    return true;
}

const und_command und_plugin_new_command = {
    .name = "plugin-new",
    .operands = "KIND NAME",
    .min_operands = 2,
    .max_operands = 2,
    .summary = "write a working plugin and its Makefile into ./NAME",
    .description = "Given a KIND, one of " UND_KIND_NAME_LIST
                   "writes a short working plugin and its Makefile into the new directory ./NAME. "
                   "Building it needs a C compiler, make and pkg-config.",
    .run = execute_plugin_new,
};
