/* The layout of a text table, which is detected from its first rows, and the steps that read it. */
#ifndef UND_DATA_FILE_CSV_TABLE_H
#define UND_DATA_FILE_CSV_TABLE_H

#include "data/file/columns.h"
#include "data/file/csv/field.h"
#include "data/file/csv/tokenizer.h"

typedef struct sample_row {
    csv_record record;
    text_span preceding_comment; /* the last since the previous row; empty if none */
    bool follows_blank_line;
    size_t number_count; /* fields that are numbers */
} sample_row;

typedef struct csv_table {
    text_span text;

    /* Set by und_csv_detect_delimiter. */
    char delimiter;
    const char *start;  /* of the blank records directly above sample[0], or else of sample[0] */
    sample_row *sample; /* the first records that are not blank or comments */
    size_t sample_count;
    size_t column_count;
    size_t min_field_count; /* excludes trailing columns that are empty and not selected */
    bool *is_numeric;       /* [column_count]: most of the column's fields are numbers */

    /* Set by und_csv_detect_header. */
    csv_record header;     /* field_count is 0 if there is none */
    size_t first_data_row; /* index into `sample` */

    /* Set by und_csv_detect_number_format. */
    number_format number_format;

    /* Set by und_csv_select_columns. */
    const char **names; /* [column_count], or nullptr */
    column_list selected_columns;
    column_list empty_columns; /* omitted because they are empty in the sample */
    size_t label_column;       /* UND_UNSET if there is none */
} csv_table;

/* Call these in order. If the layout is ambiguous, the error names the key that resolves it. */
bool und_csv_detect_delimiter(const read_context *context, csv_table *table);
bool und_csv_detect_header(const read_context *context, csv_table *table);
bool und_csv_detect_number_format(const read_context *context, csv_table *table);
bool und_csv_select_columns(const read_context *context, csv_table *table, file_data *out);
bool und_csv_read_rows(const read_context *context, const csv_table *table, file_data *out);

/* Whether a record below the header is a data row. A record that starts with a comment marker is
 * one if it has a row's field count, unless it is prose. */
bool und_csv_is_data_row(const csv_table *table, const csv_record *record);

static inline bool has_valid_length(const csv_table *table, const csv_record *record)
{
    return record->field_count >= table->min_field_count &&
           record->trimmed_count <= table->column_count;
}

static inline size_t get_sample_line_number(const csv_table *table, size_t row)
{
    return und_csv_get_line_number(table->text, table->sample[row].record.text.start);
}

#endif
