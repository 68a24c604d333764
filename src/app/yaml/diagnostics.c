#include "app/yaml/diagnostics.h"

#include "app/yaml/yaml.h"

#include <string.h>

static const char digits[] = "0123456789";

static bool is_digits(const char *text)
{
    return *text && strspn(text, digits) == strlen(text);
}

/* Whether `left` and `right` were written like 0,5: as one number with a decimal comma. */
static bool is_joined_by_comma(const und_node *left, const und_node *right)
{
    if (left->kind != UND_SCALAR || right->kind != UND_SCALAR || right->quoted)
        return false;
    return is_digits(left->text + strspn(left->text, "+-")) && strspn(right->text, digits) > 0 &&
           !strchr(right->text, '.') && left->place.line == right->place.line &&
           left->place.column + strlen(left->text) + 1 == right->place.column;
}

bool und_yaml_check_map(const und_node *map, und_error *error)
{
    for (size_t i = 0; i < map->count; i++) {
        const und_node *key = map->keys[i];
        bool has_no_value = und_node_is_empty(map->items[i]);
        if (has_no_value && strchr(key->text, ':'))
            return und_node_refuse(key, error, "\"%s\" needs a space after the colon", key->text);
        if (has_no_value && i > 0 && is_joined_by_comma(map->items[i - 1], key))
            return und_node_refuse(map->items[i - 1], error,
                                   "the comma in \"%s,%s\" ends the value; use a decimal point "
                                   "instead of a decimal comma, and 1_000 or 1e3 for a thousand",
                                   map->items[i - 1]->text, key->text);
    }
    return true;
}

/* [1,2,3] is three numbers, but [0,5, 1,5] and [0,05] most likely hold decimal commas. */
bool und_yaml_check_list(const und_node *list, und_error *error)
{
    bool has_spaced_comma = false;
    for (size_t i = 1; i < list->count; i++) {
        const und_node *left = list->items[i - 1], *right = list->items[i];
        has_spaced_comma |= left->kind == UND_SCALAR && left->place.line == right->place.line &&
                            left->place.column + strlen(left->text) + 1 < right->place.column;
    }
    for (size_t i = 1; i < list->count; i++) {
        const und_node *left = list->items[i - 1], *right = list->items[i];
        if (is_joined_by_comma(left, right) &&
            (has_spaced_comma || (right->text[0] == '0' && right->text[1])))
            return und_node_refuse(left, error,
                                   "\"%s,%s\" could be one number with a decimal comma, or two; "
                                   "write %s.%s for one, or put a space after the comma for two",
                                   left->text, right->text, left->text, right->text);
    }
    return true;
}
