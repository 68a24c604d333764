/* Selection of a table's columns by name or by 1-based number. */
#ifndef UND_DATA_FILE_CSV_COLUMNS_H
#define UND_DATA_FILE_CSV_COLUMNS_H

#include "data/file/reader.h"

typedef struct column_list {
    size_t count;
    size_t *indices;
} column_list;

column_list und_columns_select_all(size_t column_count, und_arena *arena);

/* `names` is [column_count], or nullptr for a table without a header. `identifier` is a name or a
 * 1-based number. */
bool und_columns_find_index(const read_context *context, const char *const *names,
                            size_t column_count, const char *identifier, size_t *index);

/* Selects the columns listed in context->format.columns, in that order. */
bool und_columns_select(const read_context *context, const char *const *names, size_t column_count,
                        column_list *selected);

#endif
