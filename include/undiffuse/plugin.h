/* The one header a plugin needs, and the one symbol it exports. */
#ifndef UNDIFFUSE_PLUGIN_H
#define UNDIFFUSE_PLUGIN_H

#include <undiffuse/data.h>
#include <undiffuse/guide.h>
#include <undiffuse/integrator.h>
#include <undiffuse/metric.h>
#include <undiffuse/model.h>
#include <undiffuse/process.h>

enum { UND_ABI_VERSION = 2 };

typedef struct und_objective und_objective;

typedef struct und_plugin {
    unsigned abi_version; /* first in every version of this struct */
    und_kind kind;
    const char *name, *summary;
    const und_param *params; /* nullptr if there are none */
    size_t size;             /* of the struct that `params` describes */

    /* Set the member for `kind`. `self` is that struct, zeroed except for the parameters. The
     * component is zeroed except for its `self` field, which points to that struct. Both must be
     * immutable once tiles run. */
    union {
        bool (*data)(void *self, const und_setup *setup, und_data *data);
        bool (*process)(void *self, const und_setup *setup, und_process *process);
        bool (*model)(void *self, const und_setup *setup, und_model *model);
        bool (*integrator)(void *self, const und_setup *setup, und_integrator *integrator);
        bool (*guide)(void *self, const und_setup *setup, und_guide *guide);
        bool (*metric)(void *self, const und_setup *setup, und_metric *metric);
        bool (*objective)(void *self, const und_setup *setup, und_objective *objective);
    } create;
} und_plugin;

[[gnu::visibility("default")]] extern const und_plugin undiffuse_plugin;

#endif
