/* Detects a table's decimal separator, and whether it groups thousands. */
#include "data/file/csv/table.h"

#include <string.h>

typedef struct format_evidence {
    size_t point_count, comma_count; /* fields that parse with only this decimal separator */
    bool has_grouping;               /* some field parses only with thousands separators */
    const char *ambiguous_field;     /* the first such as 1,234, or nullptr */
    size_t ambiguous_row;
} format_evidence;

static bool can_parse(const char *field, char decimal_separator, bool has_grouping)
{
    double value;
    return und_csv_parse_number(field, (number_format){decimal_separator, has_grouping}, &value);
}

static void add_evidence(format_evidence *evidence, size_t row, const char *field)
{
    bool accepts_point = can_parse(field, '.', true), accepts_comma = can_parse(field, ',', true);
    if (accepts_point != accepts_comma) {
        evidence->point_count += accepts_point;
        evidence->comma_count += accepts_comma;
        evidence->has_grouping |= !can_parse(field, accepts_point ? '.' : ',', false);
    } else if (accepts_point && !und_csv_is_integer(field) && !evidence->ambiguous_field) {
        evidence->ambiguous_field = field;
        evidence->ambiguous_row = row;
    }
}

/* 3,25 is two integers by default. It is ambiguous if every row also parses as one number, and
 * there is a one-field header or a row such as 3,05 or -0,5. */
static bool may_be_one_column(const csv_table *table, und_arena *arena)
{
    if (table->delimiter != ',' || table->column_count != 2 || table->header.field_count)
        return false;
    bool is_ambiguous = table->first_data_row > 0;
    for (size_t row = table->first_data_row; row < table->sample_count; row++) {
        const csv_record *record = &table->sample[row].record;
        if (record->field_count != 2)
            continue;
        const char *whole = record->fields[0], *fraction = record->fields[1];
        const char *joined = und_format(arena, "%s,%s", whole, fraction);
        if (!*whole || !can_parse(joined, ',', false) ||
            !memmem(record->text.start, record->text.length, joined, strlen(joined)))
            return false;
        is_ambiguous |= (fraction[0] == '0' && fraction[1]) || strcmp(whole, "-0") == 0;
    }
    return is_ambiguous;
}

bool und_csv_detect_number_format(const read_context *context, csv_table *table)
{
    const format_options *options = &context->format;
    if (options->decimal != UND_NO_CHOICE) {
        table->number_format = (number_format){options->decimal == DECIMAL_COMMA ? ',' : '.', true};
        return true;
    }
    if (options->delimiter == UND_NO_CHOICE && may_be_one_column(table, context->scratch))
        return REJECT(context, "the table could be two columns of integers or one with decimal "
                               "commas; add `delimiter: comma` or `decimal: comma`");

    format_evidence evidence = {};
    for (size_t row = table->first_data_row; row < table->sample_count; row++) {
        const csv_record *record = &table->sample[row].record;
        for (size_t i = 0; i < record->field_count && i < table->column_count; i++)
            if (table->is_numeric[i])
                add_evidence(&evidence, row, record->fields[i]);
    }
    if (evidence.point_count || evidence.comma_count) {
        table->number_format = (number_format){
            evidence.comma_count > evidence.point_count ? ',' : '.', evidence.has_grouping};
        return true;
    }

    /* Semicolon delimiters are the convention of locales with a decimal comma. */
    table->number_format = (number_format){table->delimiter == ';' ? ',' : '.', false};
    return !evidence.ambiguous_field ||
           can_parse(evidence.ambiguous_field, table->number_format.decimal_separator, false) ||
           REJECT(context,
                  "line %zu: the separator in \"%s\" could be a decimal or a thousands separator; "
                  "add `decimal: point` or `decimal: comma`",
                  get_sample_line_number(table, evidence.ambiguous_row), evidence.ambiguous_field);
}
