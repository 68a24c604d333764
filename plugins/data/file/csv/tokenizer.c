#include "data/file/csv/tokenizer.h"

#include <undiffuse/text.h>

#include <csv.h>

enum { INITIAL_CAPACITY = 16, PARSER_BLOCK_SIZE = 1 << 12 };

typedef struct record_builder {
    csv_record record;
    char delimiter;
    bool is_complete;
    und_arena *arena;
} record_builder;

static bool is_whitespace(char c)
{
    return c == ' ' || c == '\t' || c == '\r' || c == '\n';
}

static char *copy_string(const char *text, size_t length, und_arena *arena)
{
    char *copy = und_take(arena, length + 1, 1);
    *(char *)mempcpy(copy, text, length) = '\0';
    return copy;
}

/* Trims field[length] in place. */
static void append_field(record_builder *builder, char *field, size_t length)
{
    while (length && is_whitespace(field[length - 1]))
        length--;
    field[length] = '\0';
    while (is_whitespace(*field))
        field++;
    if (!length && builder->delimiter == ' ')
        return;

    csv_record *record = &builder->record;
    const size_t index = record->field_count++;
    if (length)
        record->trimmed_count = record->field_count;
    if (index >= MAX_FIELD_COUNT)
        return;
    if (index >= INITIAL_CAPACITY && (index & (index - 1)) == 0) /* the capacity doubles */
        record->fields = memcpy(und_take(builder->arena, 2 * index, sizeof(char *)), record->fields,
                                index * sizeof(char *));
    record->fields[index] = field;
}

static void handle_field(void *text, size_t length, void *context)
{
    record_builder *builder = context;
    append_field(builder, copy_string(length ? text : "", length, builder->arena), length);
}

static void handle_record_end(int, void *context)
{
    ((record_builder *)context)->is_complete = true;
}

/* Extends the record with lines of `remaining` while a quoted field is open. A record with invalid
 * quoting remains one line. */
static void split_with_libcsv(record_builder *builder, text_span *remaining)
{
    struct csv_parser parser;
    csv_init(&parser, CSV_STRICT | CSV_STRICT_FINI);
    csv_set_delim(&parser, (unsigned char)builder->delimiter);
    csv_set_blk_size(&parser, PARSER_BLOCK_SIZE);
    text_span unparsed = *remaining;
    bool is_valid;
    for (text_span line = builder->record.text;; line = und_csv_read_line(&unparsed)) {
        is_valid = csv_parse(&parser, line.start, line.length, handle_field, handle_record_end,
                             builder) == line.length;
        if (!is_valid || builder->is_complete || !unparsed.length)
            break;
    }
    if (is_valid && csv_fini(&parser, handle_field, nullptr, builder) == 0) {
        builder->record.text.length += remaining->length - unparsed.length;
        *remaining = unparsed;
    } else {
        builder->record.field_count = builder->record.trimmed_count = 0;
    }
    csv_free(&parser);
}

/* The fast path, for a line without quotes. Overwrites `line`. */
static void split_unquoted(record_builder *builder, char *line)
{
    if (builder->delimiter == ' ')
        for (char *tab = line; (tab = strchr(tab, '\t'));)
            *tab = ' ';
    for (bool is_last = false; !is_last;) {
        char *end = strchrnul(line, builder->delimiter);
        is_last = !*end;
        append_field(builder, line, (size_t)(end - line));
        line = end + 1;
    }
}

static record_kind classify_line(const char *line)
{
    while (is_whitespace(*line))
        line++;
    const size_t length = strlen(line);
    /* Excel's sep=; line is redundant, since the delimiter is detected from the rows. */
    if (!length || (und_starts_with(line, length, "sep=") && length <= strlen("sep=;\r\n")))
        return RECORD_BLANK;
    return line[*line == '"'] == '#' || *line == '%' || und_starts_with(line, length, "//")
               ? RECORD_COMMENT
               : RECORD_ROW;
}

csv_record und_csv_read_record(text_span *remaining, char delimiter, und_arena *arena)
{
    record_builder builder = {.delimiter = delimiter, .arena = arena};
    csv_record *record = &builder.record;
    record->text = und_csv_read_line(remaining);
    record->fields = und_take(arena, INITIAL_CAPACITY, sizeof *record->fields);
    char *line = copy_string(record->text.start, record->text.length, arena);
    record->kind = classify_line(line);

    const bool has_quote = strchr(line, '"');
    if (!has_quote)
        split_unquoted(&builder, line);
    else /* A quote in a comment must not consume the following lines. */
        split_with_libcsv(&builder, record->kind == RECORD_ROW ? remaining : &(text_span){});

    /* A line of only "" is the missing value of a one-column table, and so is not blank. */
    if (!record->trimmed_count && (!has_quote || record->field_count > 1))
        record->kind = RECORD_BLANK;
    return *record;
}
