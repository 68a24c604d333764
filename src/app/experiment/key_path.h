/* Dotted key paths, such as stages.sample.model.bias, with which sweeps and --set address a node.
 */
#ifndef UND_EXPERIMENT_KEY_PATH_H
#define UND_EXPERIMENT_KEY_PATH_H

#include <undiffuse/node.h>

/* Replaces *tree with a copy that has `value` at `path`, or lacks that key if `value` is nullptr. A
 * number is a zero-based list index. Missing maps are created, and a component given by name alone
 * is expanded to a map. */
bool und_key_path_set(const und_node **tree, const und_node *path, const und_node *value,
                      und_arena *arena, und_error *error);

/* Whether `path` equals `key`, or starts with `key` and a dot. */
bool und_key_path_has_prefix(const char *path, const char *key);

/* Applies one PATH=VALUE of the command line. An empty value removes the key. */
bool und_key_path_override(const und_node **tree, const char *assignment, und_arena *arena,
                           und_error *error);

#endif
