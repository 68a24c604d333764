/* Descriptions of the plugins and stages that an experiment file can use, for help and the
 * reference. */
#ifndef UND_CLI_DOCGEN_TOPICS_H
#define UND_CLI_DOCGEN_TOPICS_H

#include "app/plugin_host/registry.h"

/* A plugin or a kind of stage. */
typedef struct und_help_topic {
    const char *kind, *name, *summary;
    const char *path;               /* a plugin's file; nullptr for a stage */
    const und_param *params;        /* type-specific parameters */
    const und_param *common_params; /* parameters common to its kind, or nullptr */
} und_help_topic;

/* Returns the plugins sorted by kind and name, then the stages, then a zeroed topic. */
const und_help_topic *und_list_help_topics(const und_registry *registry, und_arena *arena);

/* Returns the parameters of `table`, each group followed by its members with dotted keys. */
const und_param *und_list_dotted_params(const und_param *table, und_arena *arena);

/* Returns text such as "number > 0" or "linear or cosine". Each choice is enclosed in `quote`. */
const char *und_describe_type(const und_param *param, const char *quote, und_arena *arena);

/* Returns the parameter's default in experiment file syntax, or nullptr. */
const char *und_describe_default(const und_param *param, und_arena *arena);

#endif
