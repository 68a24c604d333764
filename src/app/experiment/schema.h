/* The keys of an experiment file that are not specific to a plugin or a stage type. */
#ifndef UND_EXPERIMENT_SCHEMA_H
#define UND_EXPERIMENT_SCHEMA_H

#include <undiffuse/params.h>

typedef struct und_experiment_config {
    const char *title;
    size_t seed;
    const und_node *data, *process, *model, *stages;
} und_experiment_config;

typedef struct und_common_stage_config {
    const char *type_name;
    size_t seed;
    const und_node *data, *process, *model;
    const char *noise;
    const und_node *sweep, *expect;
} und_common_stage_config;

typedef struct und_expectation_config {
    und_array value;
    double within, at_least, at_most;
    const und_node *at;
} und_expectation_config;

/* The top-level keys; the keys common to all stage types; and the keys of one `expect` entry. */
extern const und_param und_experiment_params[], und_common_stage_params[], und_expect_params[];

#endif
