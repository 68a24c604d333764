/* What the host needs to load, create and validate each kind of plugin. */
#ifndef UND_PLUGIN_HOST_KINDS_H
#define UND_PLUGIN_HOST_KINDS_H

#include <undiffuse/plugin.h>

typedef struct und_kind_descriptor {
    const char *directory;     /* of the installed plugins, under undiffuse-plugins */
    const char *template_name; /* the file that `plugin-new` copies */
    size_t component_size;
    /* Calls the plugin's `create` on a zeroed component. */
    bool (*create)(const und_plugin *plugin, void *self, const und_setup *setup, void *component);
    /* Returns a description of the first error in a newly created component, or nullptr. */
    const char *(*validate)(const void *component, const und_setup *setup);
} und_kind_descriptor;

extern const und_kind_descriptor und_kind_descriptors[UND_KIND_COUNT];

#endif
