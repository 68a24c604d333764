/* Selects a table's data and label columns, and names them. */
#include "data/file/csv/table.h"
#include "data/file/unicode.h"

#include <undiffuse/text.h>

/* pandas writes "Unnamed: 0" for an index column that it has read and saved again. */
static bool is_unnamed(const csv_table *table, size_t column)
{
    const char *name = table->names ? table->names[column] : "";
    return !*name || und_starts_with(name, strlen(name), "Unnamed: ");
}

static bool is_empty(const char *field)
{
    return !*field;
}

static bool all_sampled_fields_match(const csv_table *table, size_t column,
                                     bool (*predicate)(const char *))
{
    for (size_t row = table->first_data_row; row < table->sample_count; row++) {
        const csv_record *record = &table->sample[row].record;
        if (column < record->field_count && !predicate(record->fields[column]))
            return false;
    }
    return true;
}

/* Selects all columns but the labels, leading index columns and unnamed empty columns. */
static bool select_default_columns(const read_context *context, csv_table *table)
{
    column_list *selected = &table->selected_columns, *empty = &table->empty_columns;
    selected->indices = und_take(context->scratch, table->column_count, sizeof(size_t));
    empty->indices = und_take(context->scratch, table->column_count, sizeof(size_t));
    /* An observation without a header may lack every value of a coordinate. */
    const bool keeps_empty_columns = context->format.missing == MISSING_KEEP && !table->names &&
                                     table->column_count == context->format.expected_dim;
    for (size_t column = 0; column < table->column_count; column++) {
        if (column == table->label_column)
            continue;
        if (!keeps_empty_columns && is_unnamed(table, column) &&
            all_sampled_fields_match(table, column, is_empty))
            empty->indices[empty->count++] = column;
        else if (!is_unnamed(table, column) || !table->names || selected->count)
            selected->indices[selected->count++] = column;
        else if (table->is_numeric[column] && !table->header.has_row_names &&
                 !all_sampled_fields_match(table, column, und_csv_is_integer))
            return REJECT(context,
                          "column %zu has no name, and could be an index or data; list the "
                          "columns to use in `columns`",
                          column + 1);
    }
    return selected->count || REJECT(context, "the table has no columns of data");
}

static bool copy_selected_names(const read_context *context, const csv_table *table, file_data *out)
{
    out->names = und_take(context->arena, table->selected_columns.count, sizeof *out->names);
    for (size_t i = 0; i < table->selected_columns.count; i++) {
        const size_t column = table->selected_columns.indices[i];
        const char *name = table->names[column];
        if (!und_file_normalize_name(name, context->scratch))
            return REJECT(context,
                          "the name of column %zu is not valid UTF-8; save the file as UTF-8",
                          column + 1);
        out->names[i] = *name ? und_format(context->arena, "%s", name)
                              : und_format(context->arena, "column %zu", column + 1);
    }
    return true;
}

bool und_csv_select_columns(const read_context *context, csv_table *table, file_data *out)
{
    const format_options *options = &context->format;
    if (table->header.field_count) {
        table->names = und_take(context->scratch, table->column_count, sizeof *table->names);
        for (size_t i = 0; i < table->column_count; i++) {
            const char *name = i < table->header.field_count ? table->header.fields[i] : "";
            const char *normalized = und_file_normalize_name(name, context->scratch);
            table->names[i] = normalized ? normalized : name;
        }
    }
    table->label_column = UND_UNSET;
    if (options->labels && !und_columns_find_index(context, table->names, table->column_count,
                                                   options->labels, &table->label_column))
        return false;
    column_list *selected = &table->selected_columns;
    if (options->columns ? !und_columns_select(context, table->names, table->column_count, selected)
                         : !select_default_columns(context, table))
        return false;

    for (size_t i = 0; i < selected->count; i++)
        table->min_field_count = und_larger(table->min_field_count, selected->indices[i] + 1);
    if (options->labels)
        table->min_field_count = und_larger(table->min_field_count, table->label_column + 1);
    return !table->names || copy_selected_names(context, table, out);
}
