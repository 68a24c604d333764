#include "app/conformance/run_checks.h"

#include "app/plugin_host/factory.h"

/* Uses a new factory for each call, so that each call creates its own instance of the data. */
static bool make_uncached_component(const und_setup *setup, und_kind kind, const und_node **spec,
                                    void *component)
{
    return und_factory_make(und_factory_new(setup->host->self, setup->arena), setup, kind, spec,
                            component);
}

static bool reject_result_read(const und_setup *setup, const char *, const char *stage,
                               const char *name, und_result *)
{
    return und_refuse(setup, nullptr,
                      "%s of the stage \"%s\" can be read only within an experiment", name, stage);
}

static bool ignore_input(const und_setup *, const char *)
{
    return true;
}

und_setup und_setup_create_standalone(const und_registry *registry, und_arena *arena,
                                      und_error *error)
{
    und_host *host = und_alloc(arena, 1, sizeof *host);
    *host = (und_host){.self = und_copy(arena, registry, 1, sizeof *registry),
                       .make = make_uncached_component,
                       .read_result = reject_result_read,
                       .note_input = ignore_input};
    return (und_setup){.arena = arena, .error = error, .host = host};
}

bool und_conformance_run(und_check_context *context, und_kind kind)
{
#define LIST_CHECK(kind, name, directory) [kind] = und_check_##name,
    static bool (*const checks[UND_KIND_COUNT])(und_check_context *) = {
        UND_FOR_EACH_KIND(LIST_CHECK)};
    return checks[kind](context);
}
