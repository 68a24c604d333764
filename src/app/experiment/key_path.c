#include "app/experiment/key_path.h"

#include "app/yaml/yaml.h"

#include <stdlib.h>
#include <string.h>

typedef struct tree_update {
    const und_node *path, *value;
    const char *last_key; /* where in `path` a final key starts that may contain dots; or nullptr */
    und_arena *arena;
    und_error *error;
} tree_update;

static bool set_in_tree(const tree_update *update, const char *remaining_path, size_t depth,
                        const und_node **tree);

static const und_node *convert_to_map(const tree_update *update, const und_node *tree)
{
    if (tree && tree->kind == UND_MAP)
        return tree;
    und_node *map = und_node_new(update->arena, UND_MAP, 0);
    map->place = (tree ? tree : update->path)->place;
    bool has_type_name = tree && !und_node_is_empty(tree);
    return has_type_name ? und_node_with(update->arena, map, "type", tree) : map;
}

static bool set_in_map(const tree_update *update, const char *key, const char *remaining_path,
                       size_t depth, const und_node **tree)
{
    const und_node *old_item = und_node_get(*tree, key);
    if (!old_item && !update->value)
        return true;
    const und_node *item = old_item;
    if (!set_in_tree(update, remaining_path, depth + 1, &item))
        return false;
    const und_node *map = und_node_with(update->arena, convert_to_map(update, *tree), key, item);
    if (!old_item) { /* so that a misspelled key is reported at the location of the path */
        und_node *key_node = und_node_text(update->arena, key);
        key_node->place = update->path->place;
        map->keys[map->count - 1] = key_node;
    }
    *tree = map;
    return true;
}

static bool set_in_list(const tree_update *update, const char *key, const char *remaining_path,
                        size_t depth, const und_node **tree)
{
    const int decimal = 10;
    char *end;
    size_t index = strtoul(key, &end, decimal);
    if (*end || index >= (*tree)->count)
        return und_node_refuse(update->path, update->error,
                               "\"%s\" is not an index into this list of %zu items; use a "
                               "zero-based index, or set the whole list",
                               key, (*tree)->count);
    if (!update->value)
        return true;
    und_node *list = und_copy(update->arena, *tree, 1, sizeof *list);
    list->items = und_copy(update->arena, list->items, list->count, sizeof(und_node *));
    *tree = list;
    return set_in_tree(update, remaining_path, depth + 1, &list->items[index]);
}

/* The length up to the next dot, unless the map has a longer matching key that contains dots. */
static size_t get_key_length(const tree_update *update, const char *remaining_path,
                             const und_node *tree)
{
    size_t length =
        remaining_path == update->last_key ? strlen(remaining_path) : strcspn(remaining_path, ".");
    for (size_t i = 0; tree && tree->kind == UND_MAP && i < tree->count; i++) {
        const char *key = tree->keys[i]->text;
        if (strlen(key) > length && und_key_path_has_prefix(remaining_path, key))
            length = strlen(key);
    }
    return length;
}

/* `rest` is nullptr past the end of the path. */
static bool set_in_tree(const tree_update *update, const char *remaining_path, size_t depth,
                        const und_node **tree)
{
    if (!remaining_path) {
        *tree = update->value;
        return true;
    }
    size_t length = get_key_length(update, remaining_path, *tree);
    if (length == 0 || depth >= UND_YAML_MAX_DEPTH)
        return und_node_refuse(
            update->path, update->error,
            "\"%s\" is not a valid key path; separate keys with single dots, as in model.bias",
            update->path->text);
    const char *key = und_format(update->arena, "%.*s", (int)length, remaining_path);
    remaining_path = remaining_path[length] ? remaining_path + length + 1 : nullptr;
    bool is_list = *tree && (*tree)->kind == UND_LIST;
    return is_list ? set_in_list(update, key, remaining_path, depth, tree)
                   : set_in_map(update, key, remaining_path, depth, tree);
}

bool und_key_path_set(const und_node **tree, const und_node *path, const und_node *value,
                      und_arena *arena, und_error *error)
{
    const char *sweep = strstr(path->text, ".sweep.");
    tree_update update = {.path = path,
                          .value = value,
                          .last_key = sweep ? sweep + strlen(".sweep.") : nullptr,
                          .arena = arena,
                          .error = error};
    return set_in_tree(&update, path->text, 0, tree);
}

bool und_key_path_has_prefix(const char *path, const char *key)
{
    size_t length = strlen(key);
    return strncmp(path, key, length) == 0 && (path[length] == '\0' || path[length] == '.');
}

bool und_key_path_override(const und_node **tree, const char *assignment, und_arena *arena,
                           und_error *error)
{
    int length = (int)strcspn(assignment, "=");
    und_node *path = und_node_text(arena, und_format(arena, "%.*s", length, assignment));
    path->place.file = und_format(arena, "--set %s", path->text);
    if (!assignment[length])
        return und_node_refuse(
            path, error, "\"%s\" has no value; write PATH=VALUE, as in stages.sample.steps=50",
            assignment);

    const und_node *value;
    if (!und_yaml_parse(assignment + length + 1, path->place, arena, &value, error))
        return false;
    return und_key_path_set(tree, path, und_node_is_empty(value) ? nullptr : value, arena, error);
}
