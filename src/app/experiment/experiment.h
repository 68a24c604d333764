/* Parses an experiment file, and validates it as far as possible without creating any component. */
#ifndef UND_EXPERIMENT_EXPERIMENT_H
#define UND_EXPERIMENT_EXPERIMENT_H

#include "app/experiment/stage_spec.h"

/* `overrides` are the command line's PATH=VALUE. */
bool und_experiment_read(und_experiment *experiment, const und_registry *registry, const char *path,
                         const char *const *overrides, size_t override_count, und_arena *arena,
                         und_error *error);
/* The same for a tree already parsed. */
bool und_experiment_read_tree(und_experiment *experiment, const und_registry *registry,
                              const und_node *root, und_arena *arena, und_error *error);

#endif
