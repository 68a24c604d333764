/* Finds the UND_STAGE_REFERENCE parameters of a stage and of its components. */
#ifndef UND_EXPERIMENT_STAGE_REFERENCES_H
#define UND_EXPERIMENT_STAGE_REFERENCES_H

#include "app/experiment/stage_spec.h"

typedef struct und_stage_reference {
    const und_node *component; /* the map that has `key`; nullptr for no reference */
    const char *key;
    bool is_external; /* the map's UND_RESULT_FILE_KEY names another run's result file */
} und_stage_reference;

/* Calls `visit` for each reference in `stage`, possibly more than once, until it returns false. The
 * stage type's own keys come first. `model` precedes `start` and `guide`, because a model works
 * only with the data and process that it was built for. */
bool und_visit_stage_references(const und_registry *registry, const und_stage_type *type,
                                const und_node *stage,
                                bool (*visit)(void *context, und_stage_reference reference),
                                void *context, und_arena *arena);

/* Returns the first reference of a component to a stage of this run. */
und_stage_reference und_find_internal_reference(const und_registry *registry, und_kind kind,
                                                const und_node *spec, und_arena *arena);

bool und_stage_type_has_references(const und_stage_type *type, und_arena *arena);

#endif
