#include "app/plugin_host/component.h"

#include "app/plugin_host/kinds.h"

#include <string.h>

static bool create_and_validate(const und_module *module, void *self, const und_setup *setup,
                                void *component)
{
    const und_plugin *plugin = module->plugin;
    const und_kind_descriptor *descriptor = &und_kind_descriptors[plugin->kind];
    memset(component, 0, descriptor->component_size);
    *setup->error = (und_error){};
    const char *validation_error = "create returned false without calling und_refuse";
    if (descriptor->create(plugin, self, setup, component))
        validation_error = descriptor->validate(component, setup);
    else if (setup->error->status != UND_OK)
        return false;
    return !validation_error ||
           und_fail(setup->error, UND_FAILED, "the %s plugin %s is invalid: %s",
                    und_kind_name(plugin->kind), module->path, validation_error);
}

bool und_component_parse_params(const und_plugin *plugin, const und_param *table,
                                const und_setup *setup, void *fields)
{
    und_arena *arena = setup->arena;
    const char *component_name =
        und_format(arena, "%s %s", und_kind_name(plugin->kind), plugin->name);
    const und_node *values = und_node_with(arena, setup->node, "type", nullptr);
    return und_params_read(table, values, component_name, fields, arena, setup->error);
}

bool und_component_make(const und_module *module, const und_setup *setup, void *component,
                        const und_node **resolved_params)
{
    const und_plugin *plugin = module->plugin;
    void *self = und_alloc(setup->arena, 1, plugin->size);
    if (!und_component_parse_params(plugin, plugin->params, setup, self) ||
        !create_and_validate(module, self, setup, component))
        return false;
    *resolved_params = und_params_write(plugin->params, self, setup->arena);
    return true;
}
