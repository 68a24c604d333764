#include "app/plugin_host/kinds.h"

#include "app/plugin_host/process_family.h"
#include "app/plugin_host/validate.h"

#include <undiffuse/objective.h>

#define DEFINE_CREATE(name)                                                                        \
    static bool create_##name(const und_plugin *plugin, void *self, const und_setup *setup,        \
                              void *component)                                                     \
    {                                                                                              \
        ((und_##name *)component)->self = self;                                                    \
        return plugin->create.name(self, setup, component);                                        \
    }

DEFINE_CREATE(data)

/* Clears the declaration after checking it, so that a plugin which copies a wrapped component does
 * not inherit it. */
static bool check_support(const und_plugin *plugin, const und_setup *setup,
                          und_process_support *support)
{
    const und_process_support declared = *support;
    *support = (und_process_support){};
    const char *kind_name = und_kind_name(plugin->kind);
    return und_check_process_support(
        setup, declared, und_format(setup->arena, "%s = %s", kind_name, plugin->name),
        und_format(setup->arena, "use another %s or process", kind_name));
}

static bool create_process(const und_plugin *plugin, void *self, const und_setup *setup,
                           void *component)
{
    und_process *process = component;
    process->self = self;
    if (!plugin->create.process(self, setup, process))
        return false;
    und_process_assign_family(process);
    return true;
}

static bool create_integrator(const und_plugin *plugin, void *self, const und_setup *setup,
                              void *component)
{
    und_integrator *integrator = component;
    integrator->self = self;
    return plugin->create.integrator(self, setup, integrator) &&
           check_support(plugin, setup, &integrator->support);
}

static bool create_guide(const und_plugin *plugin, void *self, const und_setup *setup,
                         void *component)
{
    und_guide *guide = component;
    guide->self = self;
    return plugin->create.guide(self, setup, guide) &&
           check_support(plugin, setup, &guide->support);
}

static bool create_model(const und_plugin *plugin, void *self, const und_setup *setup,
                         void *component)
{
    und_model *model = component;
    model->self = self;
    model->process = setup->process;
    bool created = plugin->create.model(self, setup, model);
    model->process = setup->process; /* the plugin may have assigned the whole struct */
    return created && check_support(plugin, setup, &model->support);
}

static bool create_objective(const und_plugin *plugin, void *self, const und_setup *setup,
                             void *component)
{
    und_objective *objective = component;
    objective->self = self;
    return plugin->create.objective(self, setup, objective) &&
           check_support(plugin, setup, &objective->support);
}

/* A metric sees only final states, so it supports every noise type. */
static bool create_metric(const und_plugin *plugin, void *self, const und_setup *setup,
                          void *component)
{
    if (!setup->target)
        return und_refuse(
            setup, nullptr,
            "metric %s has no target distribution here; list it under a stage's `metrics`",
            plugin->name);
    und_metric *metric = component;
    metric->self = self;
    return plugin->create.metric(self, setup, metric) &&
           check_support(
               plugin, setup,
               &(und_process_support){.state_spaces = metric->state_spaces, .noise_types = ~0U});
}

#define DESCRIBE_KIND(kind, name, plugin_directory)                                                \
    [kind] = {.directory = (plugin_directory),                                                     \
              .template_name = #name ".c",                                                         \
              .component_size = sizeof(und_##name),                                                \
              .create = create_##name,                                                             \
              .validate = und_validate_##name},

const und_kind_descriptor und_kind_descriptors[UND_KIND_COUNT] = {UND_FOR_EACH_KIND(DESCRIBE_KIND)};
