/* Calls a plugin's `create`, parsing its parameters before and validating the component after. */
#ifndef UND_PLUGIN_HOST_COMPONENT_H
#define UND_PLUGIN_HOST_COMPONENT_H

#include "app/plugin_host/registry.h"

/* Parses setup->node, which describes one of the plugin's components, into `fields` using
 * `table`. */
bool und_component_parse_params(const und_plugin *plugin, const und_param *table,
                                const und_setup *setup, void *fields);

/* Creates the component that setup->node describes. Sets *resolved_params to its parameters, with
 * defaults filled in. */
bool und_component_make(const und_module *module, const und_setup *setup, void *component,
                        const und_node **resolved_params);

#endif
