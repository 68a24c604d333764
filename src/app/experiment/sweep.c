#include "app/experiment/sweep.h"

#include "app/experiment/key_path.h"

#include <stdio.h>
#include <stdlib.h>
#include <string.h>

static void print_label(FILE *stream, const und_node *value)
{
    if (value->kind == UND_SCALAR) {
        fputs(value->text, stream);
        return;
    }
    const char *type = value->kind == UND_MAP ? und_node_type(value) : nullptr;
    if (type)
        fputs(type, stream);
    if (type && value->count == 1)
        return;

    const char *separator = "";
    fputc(value->kind == UND_MAP ? '(' : '[', stream);
    for (size_t i = 0; i < value->count; i++) {
        if (type && strcmp(value->keys[i]->text, "type") == 0)
            continue;
        fputs(separator, stream);
        if (value->kind == UND_MAP)
            fprintf(stream, "%s=", value->keys[i]->text);
        print_label(stream, value->items[i]);
        separator = ", ";
    }
    fputc(value->kind == UND_MAP ? ')' : ']', stream);
}

const char *und_sweep_format_label(const und_node *value, und_arena *arena)
{
    if (value->kind == UND_SCALAR)
        return value->text;
    char *label = nullptr;
    size_t size = 0;
    FILE *stream = open_memstream(&label, &size);
    print_label(stream, value);
    fclose(stream);
    und_defer(arena, free, label);
    return label;
}

static und_axis make_axis(const und_swept_key *key, und_arena *arena)
{
    size_t count = key->values->count;
    double *numbers = und_alloc(arena, count, sizeof *numbers);
    const char **labels = und_alloc(arena, count, sizeof(char *));
    bool is_numeric = true;
    for (size_t i = 0; i < count; i++) {
        und_error ignored;
        labels[i] = und_sweep_format_label(key->values->items[i], arena);
        is_numeric = is_numeric && und_node_real(key->values->items[i], &numbers[i], &ignored);
    }
    return (und_axis){.name = key->path->text,
                      .units = "1",
                      .long_name = und_format(arena, "swept value of %s", key->path->text),
                      .length = count,
                      .values = is_numeric ? numbers : nullptr,
                      .labels = is_numeric ? nullptr : labels};
}

static int compare_coordinates(const und_axis *a, size_t i, const und_axis *b, size_t j)
{
    if (a->labels)
        return strcmp(a->labels[i], b->labels[j]);
    return (a->values[i] > b->values[j]) - (a->values[i] < b->values[j]);
}

static int compare_by_coordinate(const void *a, const void *b, void *axis)
{
    return compare_coordinates(axis, *(const size_t *)a, axis, *(const size_t *)b);
}

/* A coordinate that occurs twice could not be selected in the results. */
static bool check_distinct(const und_swept_key *key, und_axis *axis, und_arena *arena,
                           und_error *error)
{
    size_t *order = und_alloc(arena, axis->length, sizeof *order);
    for (size_t i = 0; i < axis->length; i++)
        order[i] = i;
    qsort_r(order, axis->length, sizeof *order, compare_by_coordinate, axis);
    for (size_t i = 1; i < axis->length; i++)
        if (compare_by_coordinate(&order[i - 1], &order[i], axis) == 0) {
            const und_node *value = key->values->items[order[i]];
            return und_node_refuse(value, error,
                                   "the sweep over %s lists %s twice; remove one, and sweep `seed` "
                                   "to repeat a run with different noise",
                                   axis->name, und_sweep_format_label(value, arena));
        }
    return true;
}

static bool add_key(und_sweep *sweep, und_swept_key key, und_axis axis, const und_node *error_node,
                    und_error *error)
{
    if (sweep->key_count == UND_MAX_SWEPT_KEYS ||
        axis.length > UND_MAX_SWEEP_POINTS / sweep->point_count)
        return und_node_refuse(error_node, error,
                               "with %s the sweep exceeds the limit of %d keys or %d points; split "
                               "it over several stages",
                               axis.name, UND_MAX_SWEPT_KEYS, UND_MAX_SWEEP_POINTS);
    sweep->keys[sweep->key_count] = key;
    sweep->axes[sweep->key_count++] = axis;
    sweep->point_count *= axis.length;
    return true;
}

bool und_sweep_read(und_sweep *sweep, const und_node *map, und_arena *arena, und_error *error)
{
    *sweep = (und_sweep){.point_count = 1};
    if (map && map->kind != UND_MAP)
        return und_node_refuse(
            map, error,
            "`sweep` must map keys to lists of values, as in {steps: [10, 100]}, not %s",
            und_sweep_format_label(map, arena));
    for (size_t i = 0; map && i < map->count; i++) {
        und_swept_key key = {.path = map->keys[i], .values = map->items[i], .is_local = true};
        const char *path = key.path->text;
        if (und_key_path_has_prefix(path, "do") || und_key_path_has_prefix(path, "sweep") ||
            und_key_path_has_prefix(path, "expect"))
            return und_node_refuse(key.path, error, "%s cannot be swept; write a stage for each",
                                   path);
        if (key.values->kind != UND_LIST || key.values->count == 0)
            return und_node_refuse(
                key.values, error,
                "the sweep over %s needs a list of values, as in [a, b], not \"%s\"; use a dotted "
                "key, such as model.bias, for a component's parameter",
                path, und_sweep_format_label(key.values, arena));
        und_axis axis = make_axis(&key, arena);
        if (!add_key(sweep, key, axis, key.path, error) ||
            !check_distinct(&key, &axis, arena, error))
            return false;
    }
    return true;
}

size_t und_sweep_find_key(const und_sweep *sweep, const char *path)
{
    size_t key_index = 0;
    while (key_index < sweep->key_count && strcmp(sweep->axes[key_index].name, path) != 0)
        key_index++;
    return key_index;
}

static bool has_same_coordinates(const und_axis *a, const und_axis *b)
{
    bool same = a->length == b->length && !a->labels == !b->labels;
    for (size_t i = 0; same && i < a->length; i++)
        same = compare_coordinates(a, i, b, i) == 0;
    return same;
}

bool und_sweep_inherit(und_sweep *sweep, const und_sweep *earlier, const und_node *reference,
                       und_error *error)
{
    und_sweep merged = *earlier;
    for (size_t key_index = 0; key_index < merged.key_count; key_index++)
        merged.keys[key_index].is_local = false;
    for (size_t key_index = 0; key_index < sweep->key_count; key_index++) {
        const und_axis *axis = &sweep->axes[key_index];
        size_t duplicate_index = und_sweep_find_key(&merged, axis->name);
        if (duplicate_index == merged.key_count) {
            if (!add_key(&merged, sweep->keys[key_index], *axis, reference, error))
                return false;
        } else if (has_same_coordinates(axis, &merged.axes[duplicate_index])) {
            merged.keys[duplicate_index] = sweep->keys[key_index];
        } else {
            return und_node_refuse(
                sweep->keys[key_index].is_local ? sweep->keys[key_index].path : reference, error,
                "this stage inherits a sweep over %s from \"%s\", and so cannot "
                "sweep it over other values; list the same ones in both",
                axis->name, reference->text);
        }
    }
    *sweep = merged;
    return true;
}

size_t und_sweep_get_value_index(const und_sweep *sweep, size_t point, size_t key_index)
{
    for (size_t inner_key = key_index + 1; inner_key < sweep->key_count; inner_key++)
        point /= sweep->axes[inner_key].length;
    return point % sweep->axes[key_index].length;
}

size_t und_sweep_find_matching_point(const und_sweep *sweep, size_t point, const und_sweep *earlier)
{
    size_t earlier_point = 0;
    for (size_t key_index = 0; key_index < earlier->key_count; key_index++) {
        const und_axis *axis = &earlier->axes[key_index];
        earlier_point =
            earlier_point * axis->length +
            und_sweep_get_value_index(sweep, point, und_sweep_find_key(sweep, axis->name));
    }
    return earlier_point;
}

static const und_node *get_swept_value(const und_sweep *sweep, size_t point, size_t key_index)
{
    return sweep->keys[key_index].values->items[und_sweep_get_value_index(sweep, point, key_index)];
}

static int compare_path_lengths(const void *a, const void *b, void *keys)
{
    const und_swept_key *key = keys;
    return (int)strlen(key[*(const size_t *)a].path->text) -
           (int)strlen(key[*(const size_t *)b].path->text);
}

bool und_sweep_apply(const und_sweep *sweep, size_t point, const und_node **stage, und_arena *arena,
                     und_error *error)
{
    /* Applies short paths first; otherwise a swept `model` would overwrite a swept `model.bias`. */
    size_t order[UND_MAX_SWEPT_KEYS];
    for (size_t key = 0; key < sweep->key_count; key++)
        order[key] = key;
    qsort_r(order, sweep->key_count, sizeof *order, compare_path_lengths, (void *)sweep->keys);

    for (size_t i = 0; i < sweep->key_count; i++) {
        const und_swept_key *key = &sweep->keys[order[i]];
        if (key->is_local &&
            !und_key_path_set(stage, key->path, get_swept_value(sweep, point, order[i]), arena,
                              error))
            return false;
    }
    return true;
}

const char *und_sweep_describe(const und_sweep *sweep, size_t point, und_arena *arena)
{
    const char *text = "";
    for (size_t key_index = 0; key_index < sweep->key_count; key_index++)
        text =
            und_format(arena, "%s%s%s=%s", text, key_index ? ", " : "", sweep->axes[key_index].name,
                       und_sweep_format_label(get_swept_value(sweep, point, key_index), arena));
    return text;
}
