/* Detects a component that lacks a field required for its kind, which would otherwise cause a
 * crash. */
#ifndef UND_PLUGIN_HOST_VALIDATE_H
#define UND_PLUGIN_HOST_VALIDATE_H

#include "lib/config/kind_table.h"

#include <undiffuse/plugin.h>

/* Each returns a description of the first error in a newly created component, or nullptr. */
#define UND_DECLARE_VALIDATE(kind, name, directory)                                                \
    const char *und_validate_##name(const void *component, const und_setup *setup);
UND_FOR_EACH_KIND(UND_DECLARE_VALIDATE)

#endif
