/* Creates a component from its specification. Implements und_make. */
#ifndef UND_PLUGIN_HOST_FACTORY_H
#define UND_PLUGIN_HOST_FACTORY_H

#include "app/plugin_host/registry.h"

typedef struct und_factory und_factory;

/* Data is loaded once and cached in `arena`, unless it comes from an earlier stage. */
und_factory *und_factory_new(const und_registry *registry, und_arena *arena);

bool und_factory_make(und_factory *factory, const und_setup *setup, und_kind kind,
                      const und_node **spec, void *component);

/* Rejects an unknown type or key in setup->node, without creating the component. */
bool und_factory_check_keys(const und_factory *factory, const und_setup *setup, und_kind kind);

/* The parameters that the host adds to those of every data plugin. */
extern const und_param und_common_data_params[];

#endif
