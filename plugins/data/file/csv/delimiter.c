/* Detects a table's delimiter, its column count and which columns are numeric. */
#include "data/file/csv/table.h"

#include <string.h>

enum { MAX_SAMPLE_ROWS = 256, MIN_SAMPLE_ROWS = 8, MAX_SAMPLE_BYTES = 1 << 18 };

static const char delimiters[] = {
    [COMMA] = ',', [SEMICOLON] = ';', [TAB] = '\t', [BAR] = '|', [SPACE] = ' ',
};

/* Returns the most frequent field count among rows with numbers; a later row breaks a tie. */
static size_t find_column_count(const csv_table *table)
{
    size_t column_count = 0, max_frequency = 1;
    for (const sample_row *row = table->sample; row < table->sample + table->sample_count; row++) {
        size_t frequency = 0;
        for (const sample_row *other = table->sample; row->number_count && other <= row; other++)
            frequency +=
                other->number_count && other->record.field_count == row->record.field_count;
        if (frequency >= max_frequency) {
            max_frequency = frequency;
            column_count = row->record.field_count;
        }
    }
    return column_count;
}

static size_t count_matching_fields(const csv_record *record, bool (*predicate)(const char *))
{
    size_t count = 0;
    for (size_t i = 0; i < record->trimmed_count && i < MAX_FIELD_COUNT; i++)
        count += predicate(record->fields[i]);
    return count;
}

static bool is_value(const char *field)
{
    return *field && (und_csv_is_number(field) || und_csv_is_missing(field));
}

/* Prose has a space after its comment marker, and no field that is a value. Between spaces, any
 * word could be a field, so there the space after the marker decides alone. */
static bool is_prose(const csv_table *table, const csv_record *record)
{
    const char *text = record->fields[0] + strspn(record->fields[0], "#%/");
    if (table->delimiter == ' ')
        return !*text && !und_csv_is_missing(record->fields[0]);
    return (!*text || *text == ' ' || *text == '\t') && !count_matching_fields(record, is_value);
}

bool und_csv_is_data_row(const csv_table *table, const csv_record *record)
{
    if (record->kind != RECORD_COMMENT)
        return record->kind == RECORD_ROW;
    return record->field_count && has_valid_length(table, record) && !is_prose(table, record);
}

/* A record that starts with a comment marker is sampled if it is a data row with a value; without
 * a value it may be a commented header. */
static bool is_sampled(const csv_table *table, const csv_record *record)
{
    return und_csv_is_data_row(table, record) &&
           (record->kind == RECORD_ROW || count_matching_fields(record, is_value));
}

static void read_sample_rows(const read_context *context, csv_table *table)
{
    text_span remaining = table->text;
    for (size_t line = 0; line < context->format.skip && remaining.length; line++)
        und_csv_read_line(&remaining);
    table->start = remaining.start;
    table->sample = und_alloc(context->scratch, MAX_SAMPLE_ROWS, sizeof *table->sample);
    table->sample_count = 0;
    for (size_t byte_count = 0;
         remaining.length &&
         table->sample_count <
             (byte_count < MAX_SAMPLE_BYTES ? MAX_SAMPLE_ROWS : MIN_SAMPLE_ROWS);) {
        und_mark mark = und_arena_mark(context->scratch);
        sample_row *row = &table->sample[table->sample_count];
        row->record = und_csv_read_record(&remaining, table->delimiter, context->scratch);
        row->follows_blank_line |= row->record.kind == RECORD_BLANK;
        if (!is_sampled(table, &row->record)) {
            if (row->record.kind == RECORD_COMMENT)
                row->preceding_comment = row->record.text;
            if (row->record.kind == RECORD_COMMENT && !table->sample_count)
                table->start = remaining.start;
            und_arena_rewind(context->scratch, mark);
            continue;
        }
        row->number_count = count_matching_fields(&row->record, und_csv_is_number);
        byte_count += row->record.text.length;
        table->sample_count++;
    }
    table->column_count = find_column_count(table);
}

/* The rows without a comment marker give the column count, which then identifies the data rows
 * with one. If there are no such rows, all rows give it. */
static void read_sample(const read_context *context, char delimiter, csv_table *table)
{
    table->delimiter = delimiter;
    table->column_count = 0;
    table->min_field_count = SIZE_MAX;
    const und_mark mark = und_arena_mark(context->scratch);
    read_sample_rows(context, table);
    und_arena_rewind(context->scratch, mark);
    table->min_field_count = table->column_count;
    table->column_count = table->column_count ? table->column_count : MAX_FIELD_COUNT;
    read_sample_rows(context, table);
    table->min_field_count = 0;
}

/* Returns the total length of the numbers in rows of column_count fields, or 0 if the delimiter
 * never separates two values. */
static size_t score_delimiter(const csv_table *table)
{
    size_t score = 0;
    bool separates_values = false;
    for (const sample_row *row = table->sample; row < table->sample + table->sample_count; row++) {
        const csv_record *record = &row->record;
        if (record->field_count != table->column_count)
            continue;
        /* Under a header, all but one value of each row may be missing. */
        separates_values |=
            !row->number_count && record->trimmed_count > 1 && table->delimiter != ' ';
        for (size_t i = 0; row->number_count && i < record->trimmed_count && i < MAX_FIELD_COUNT;
             i++) {
            score += und_csv_is_number(record->fields[i]) ? strlen(record->fields[i]) : 0;
            separates_values |= *record->fields[i] && i + 1 < record->trimmed_count;
        }
    }
    return separates_values ? score : 0;
}

static char choose_delimiter(const read_context *context, csv_table *table)
{
    /* On a tie the earlier one is chosen, since it is less likely to occur inside a field. */
    static const char candidates[] = "\t;|, ";
    char best_delimiter = ';';
    size_t best_score = 0;
    for (const char *candidate = candidates; *candidate; candidate++) {
        und_mark mark = und_arena_mark(context->scratch);
        read_sample(context, *candidate, table);
        text_span last_row =
            table->sample_count ? table->sample[table->sample_count - 1].record.text : table->text;
        /* A decimal comma can also be the delimiter only if the numbers are quoted. */
        bool is_excluded = *candidate == ',' && context->format.decimal == DECIMAL_COMMA &&
                           !memchr(last_row.start, '"', last_row.length);
        size_t score = is_excluded ? 0 : score_delimiter(table);
        /* A one-column table has no score. It is comma-delimited if that is possible. */
        bool is_default = *candidate == ',' && !best_score && !is_excluded &&
                          !memchr(last_row.start, ';', last_row.length);
        if (score > best_score || is_default) {
            best_score = score;
            best_delimiter = *candidate;
        }
        und_arena_rewind(context->scratch, mark);
    }
    return best_delimiter;
}

static void classify_columns(csv_table *table, und_arena *arena)
{
    table->is_numeric = und_alloc(arena, table->column_count, sizeof *table->is_numeric);
    for (size_t column = 0; column < table->column_count; column++) {
        size_t number_count = 0, text_count = 0;
        for (size_t row = 0; row < table->sample_count; row++) {
            const csv_record *record = &table->sample[row].record;
            if (!table->sample[row].number_count || record->field_count != table->column_count ||
                !*record->fields[column])
                continue;
            bool is_number = und_csv_is_number(record->fields[column]);
            number_count += is_number;
            text_count += !is_number && !und_csv_is_missing(record->fields[column]);
            table->min_field_count = column + 1;
        }
        table->is_numeric[column] = number_count && number_count >= text_count;
    }
}

bool und_csv_detect_delimiter(const read_context *context, csv_table *table)
{
    const int choice = context->format.delimiter;
    read_sample(context,
                choice == UND_NO_CHOICE ? choose_delimiter(context, table) : delimiters[choice],
                table);
    if (!table->sample_count)
        return REJECT(context, "the table has no rows");
    if (!table->column_count)
        return REJECT(context,
                      "the first %zu rows contain no numbers; check the quotes, set `delimiter`, "
                      "or `skip` the lines above the table",
                      table->sample_count);
    if (table->column_count > MAX_FIELD_COUNT)
        return REJECT(context, "the table has %zu columns, and the limit is %d",
                      table->column_count, MAX_FIELD_COUNT);
    classify_columns(table, context->scratch);
    return true;
}
