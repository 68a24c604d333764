/* Parses a map of an experiment file into a struct's fields, and validates it against the table. */
#include <undiffuse/params.h>

#include <ctype.h>
#include <limits.h>
#include <math.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

typedef struct params_reader {
    const char *owner;
    und_arena *arena;
    und_error *error;
} params_reader;

static bool is_empty(const und_node *node)
{
    return node->kind == UND_SCALAR && !*node->text;
}

static bool reject_value(const params_reader *reader, const und_param *row, const und_node *node,
                         const char *expected)
{
    char description[UND_DESCRIPTION_SIZE];
    return und_node_refuse(node, reader->error, "%s must be %s, not %s", row->key, expected,
                           und_node_describe(node, description));
}

static bool check_scalar(const params_reader *reader, const und_param *row, const und_node *node,
                         const char *expected)
{
    return (node->kind == UND_SCALAR && *node->text) || reject_value(reader, row, node, expected);
}

static bool check_bounds(const params_reader *reader, const und_param *row, const und_node *node,
                         double value)
{
    const char *limit = nullptr;
    if (row->bounds == UND_POSITIVE && value <= 0)
        limit = "greater than 0";
    else if (row->bounds == UND_NON_NEGATIVE && value < 0)
        limit = "0 or more";
    else if (row->max != 0 && value > row->max)
        limit = und_format(reader->arena, "at most %.15g", row->max);
    return !limit || und_node_refuse(node, reader->error, "%s must be %s, not %s", row->key, limit,
                                     node->text);
}

static bool read_real(const params_reader *reader, const und_param *row, const und_node *node,
                      double *value)
{
    return check_scalar(reader, row, node, "a number") &&
           und_node_real(node, value, reader->error) && check_bounds(reader, row, node, *value);
}

static bool read_count(const params_reader *reader, const und_param *row, const und_node *node,
                       size_t *value)
{
    double real = 0;
    return read_real(reader, row, node, &real) && und_node_count(node, value, reader->error);
}

static bool read_flag(const params_reader *reader, const und_param *row, const und_node *node,
                      bool *value)
{
    static const char *const spellings[] = {"false", "true", "no", "yes", "off", "on", "0", "1"};
    for (size_t i = 0; node->kind == UND_SCALAR && i < sizeof spellings / sizeof *spellings; i++)
        if (strcasecmp(node->text, spellings[i]) == 0) {
            *value = i % 2;
            return true;
        }
    return reject_value(reader, row, node, "true or false");
}

static bool read_choice(const params_reader *reader, const und_param *row, const und_node *node,
                        int *value)
{
    if (!check_scalar(reader, row, node,
                      und_format(reader->arena, "a name such as %s", row->choices[0])))
        return false;
    int count = 0;
    for (; row->choices[count]; count++)
        if (strcmp(row->choices[count], node->text) == 0) {
            *value = count;
            return true;
        }
    return und_node_refuse(node, reader->error, "unknown %s \"%s\" for %s; %s", row->key,
                           node->text, reader->owner,
                           und_suggest(reader->arena, node->text, row->choices, (size_t)count));
}

static bool read_text(const params_reader *reader, const und_param *row, const und_node *node,
                      const char **value)
{
    *value = node->text;
    return check_scalar(reader, row, node, "text");
}

/* A path from the command line is relative to the working directory, as in the shell. */
static bool read_path(const params_reader *reader, const und_param *row, const und_node *node,
                      const char **path)
{
    if (!read_text(reader, row, node, path))
        return false;
    const char *home_directory = getenv("HOME");
    if (home_directory && strncmp(*path, "~/", 2) == 0)
        *path = und_format(reader->arena, "%s%s", home_directory, *path + 1);

    const char *file = node->place.file;
    const char *last_slash = file && node->place.line ? strrchr(file, '/') : nullptr;
    if (**path != '/' && last_slash)
        *path = und_format(reader->arena, "%.*s/%s", (int)(last_slash - file), file, *path);
    if (**path == '/')
        return true;

    char directory[PATH_MAX];
    if (!getcwd(directory, sizeof directory))
        return und_node_refuse(node, reader->error,
                               "cannot resolve %s = \"%s\": the working directory is unavailable; "
                               "use an absolute path",
                               row->key, *path);
    *path = und_format(reader->arena, "%s/%s", directory, *path);
    return true;
}

static bool check_rectangular(const params_reader *reader, const und_param *row,
                              const und_node *node, const size_t *shape, size_t rank)
{
    if (!rank)
        return true;
    if (node->kind != UND_LIST || node->count != *shape)
        return und_node_refuse(
            node, reader->error,
            "the lists in %s differ in length: the first has length %zu, so this one must too",
            row->key, *shape);
    for (size_t i = 0; i < node->count; i++)
        if (!check_rectangular(reader, row, node->items[i], shape + 1, rank - 1))
            return false;
    return true;
}

static bool read_elements(const params_reader *reader, const und_param *row, const und_node *node,
                          size_t rank, double **next)
{
    if (!rank)
        return read_real(reader, row, node, (*next)++);
    for (size_t i = 0; i < node->count; i++)
        if (!read_elements(reader, row, node->items[i], rank - 1, next))
            return false;
    return true;
}

static bool read_array(const params_reader *reader, const und_param *row, const und_node *node,
                       und_array *array)
{
    if (node->kind == UND_MAP || is_empty(node))
        return reject_value(reader, row, node, "a number or a list of numbers");
    *array = (und_array){.count = 1};
    for (const und_node *first = node; first->kind == UND_LIST; first = first->items[0]) {
        if (!first->count)
            return und_node_refuse(first, reader->error, "%s needs at least one number", row->key);
        if (array->rank == UND_ARRAY_MAX_RANK)
            return und_node_refuse(first, reader->error, "the lists in %s nest more than %d deep",
                                   row->key, UND_ARRAY_MAX_RANK);
        array->shape[array->rank++] = first->count;
        array->count *= first->count;
    }
    if (!check_rectangular(reader, row, node, array->shape, array->rank))
        return false;
    double *next = und_alloc(reader->arena, array->count, sizeof *next);
    array->values = next;
    return read_elements(reader, row, node, array->rank, &next);
}

static bool read_field(const params_reader *reader, const und_param *row, const und_node *node,
                       void *field)
{
    switch (row->type) {
    case UND_REAL:
        return read_real(reader, row, node, field);
    case UND_COUNT:
        return read_count(reader, row, node, field);
    case UND_FLAG:
        return read_flag(reader, row, node, field);
    case UND_CHOICE:
        return read_choice(reader, row, node, field);
    case UND_TEXT:
    case UND_STAGE_REFERENCE:
        return read_text(reader, row, node, field);
    case UND_PATH:
        return read_path(reader, row, node, field);
    case UND_REALS:
        return read_array(reader, row, node, field);
    case UND_COMPONENT:
    case UND_ANY:
        *(const und_node **)field = node;
        return true;
    case UND_GROUP:
    case UND_INCLUDE:
        break;
    }
    if (node->kind == UND_SCALAR && *node->text && und_group_has_type(row)) {
        und_node *map = und_node_new(reader->arena, UND_MAP, 0);
        map->place = node->place;
        node = und_node_with(reader->arena, map, "type", node);
    }
    return und_params_read(row->table, node, row->key, field, reader->arena, reader->error);
}

static void clear_field(und_param_type type, void *field)
{
    if (type == UND_REAL)
        *(double *)field = NAN;
    else if (type == UND_COUNT)
        *(size_t *)field = UND_UNSET;
    else if (type == UND_FLAG)
        *(bool *)field = false;
    else if (type == UND_CHOICE)
        *(int *)field = UND_NO_CHOICE;
    else if (type == UND_REALS)
        *(und_array *)field = (und_array){};
    else
        *(const void **)field = nullptr;
}

/* Initializes every field, including those of absent groups and of shadowed rows. */
static bool set_defaults(const params_reader *reader, const und_param *table, void *fields)
{
    for (const und_param *row = table; row && row->key; row++) {
        void *field = (char *)fields + row->offset;
        if (row->type == UND_GROUP || row->type == UND_INCLUDE) {
            if (!set_defaults(reader, row->table, field))
                return false;
            continue;
        }
        clear_field(row->type, field);
        if (row->fallback &&
            !read_field(reader, row, und_param_fallback(row, reader->arena), field))
            return false;
    }
    return true;
}

/* In a flow mapping, YAML parses both `x:1` and the `5` of `0,5` as keys without values. */
static const char *get_unknown_key_hint(const params_reader *reader, const char *key,
                                        const und_node *value, const char *const *keys,
                                        size_t count)
{
    const char *separator = strpbrk(key, ":=");
    if (separator && is_empty(value))
        return und_format(reader->arena, "write \"%.*s: %s\", with a space after the colon",
                          (int)(separator - key), key, separator + 1);
    if (isdigit((unsigned char)*key) && is_empty(value))
        return "a comma ends a value here: write a decimal comma as a point (0.5), and put a list "
               "in square brackets";
    return count ? und_suggest(reader->arena, key, keys, count) : "it takes no parameters";
}

static bool check_keys(const params_reader *reader, const und_param *rows, const und_node *map)
{
    size_t count = 0;
    while (rows[count].key)
        count++;
    const char **keys = und_alloc(reader->arena, count, sizeof *keys);
    for (size_t i = 0; i < count; i++)
        keys[i] = rows[i].key;

    for (size_t i = 0; i < map->count; i++) {
        const und_node *key = map->keys[i];
        size_t match = 0;
        while (match < count && strcmp(rows[match].key, key->text) != 0)
            match++;
        if (match == count)
            return und_node_refuse(
                key->place.file ? key : map, reader->error, "unknown key \"%s\" for %s; %s",
                key->text, reader->owner,
                get_unknown_key_hint(reader, key->text, map->items[i], keys, count));
    }
    return true;
}

bool und_params_read(const und_param *table, const und_node *map, const char *owner, void *fields,
                     und_arena *arena, und_error *error)
{
    const params_reader reader = {.owner = owner, .arena = arena, .error = error};
    char description[UND_DESCRIPTION_SIZE];
    if (map && map->kind != UND_MAP && !is_empty(map))
        return und_node_refuse(map, error, "%s must be a map, written {key: value}, not %s", owner,
                               und_node_describe(map, description));

    const und_param *rows = und_params_flatten(table, arena);
    if ((map && !check_keys(&reader, rows, map)) || !set_defaults(&reader, table, fields))
        return false;
    for (const und_param *row = rows; row->key; row++) {
        const und_node *value = und_node_get(map, row->key);
        if (!value && row->required)
            return und_node_refuse(map, error, "%s needs \"%s\"%s%s", owner, row->key,
                                   row->help ? ": " : "", row->help ? row->help : "");
        if (value && !read_field(&reader, row, value, (char *)fields + row->offset))
            return und_node_locate(map, error);
    }
    return true;
}
