#include "data/file/columns.h"
#include "data/file/unicode.h"

#include <stdlib.h>
#include <string.h>

enum { DECIMAL_BASE = 10 };

column_list und_columns_select_all(size_t column_count, und_arena *arena)
{
    column_list columns = {column_count, und_take(arena, column_count, sizeof(size_t))};
    for (size_t i = 0; i < column_count; i++)
        columns.indices[i] = i;
    return columns;
}

bool und_columns_find_index(const read_context *context, const char *const *names,
                            size_t column_count, const char *identifier, size_t *index)
{
    const char *normalized = und_file_normalize_name(identifier, context->scratch);
    identifier = normalized ? normalized : identifier;
    size_t match_count = 0;
    for (size_t i = 0; names && i < column_count; i++)
        if (strcmp(names[i], identifier) == 0 && !match_count++)
            *index = i;
    if (match_count > 1)
        return REJECT(context, "%zu columns are named \"%s\"; select one by its number",
                      match_count, identifier);
    if (match_count)
        return true;

    if (*identifier && !identifier[strspn(identifier, "0123456789")]) {
        *index = strtoull(identifier, nullptr, DECIMAL_BASE) - 1;
        return *index < column_count ||
               REJECT(context, "no column %s; columns are numbered from 1 to %zu", identifier,
                      column_count);
    }
    if (!names)
        return REJECT(context, "no header row to look up column \"%s\"; use a number from 1 to %zu",
                      identifier, column_count);
    return REJECT(context, "no column \"%s\"; %s", identifier,
                  und_suggest(context->scratch, identifier, names, column_count));
}

bool und_columns_select(const read_context *context, const char *const *names, size_t column_count,
                        column_list *selected)
{
    const und_node *list = context->format.columns;
    selected->count = list->kind == UND_LIST ? list->count : 1;
    selected->indices = und_take(context->scratch, selected->count, sizeof(size_t));
    bool *is_selected = und_alloc(context->scratch, column_count, sizeof *is_selected);
    if (!selected->count)
        return REJECT(context, "`columns` is empty; list at least one of the %zu columns",
                      column_count);
    for (size_t i = 0; i < selected->count; i++) {
        const und_node *item = list->kind == UND_LIST ? list->items[i] : list;
        if (item->kind != UND_SCALAR)
            return REJECT(
                context,
                "`columns` must be a list of names or numbers, but item %zu is not a scalar",
                i + 1);
        if (!und_columns_find_index(context, names, column_count, item->text,
                                    &selected->indices[i]))
            return false;
        if (is_selected[selected->indices[i]])
            return REJECT(context, "`columns` lists \"%s\" twice", item->text);
        is_selected[selected->indices[i]] = true;
    }
    return true;
}
