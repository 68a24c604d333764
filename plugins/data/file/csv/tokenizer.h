/* Splits text into records and fields. */
#ifndef UND_DATA_FILE_CSV_TOKENIZER_H
#define UND_DATA_FILE_CSV_TOKENIZER_H

#include "data/file/csv/text.h"

enum { MAX_FIELD_COUNT = UND_MAX_DIM };

typedef enum record_kind {
    RECORD_ROW, /* a title, a header or data */
    RECORD_BLANK,
    RECORD_COMMENT, /* starts with a comment marker; see und_csv_is_data_row */
} record_kind;

typedef struct csv_record {
    record_kind kind;
    text_span text;
    const char **fields;  /* unquoted and trimmed; at most MAX_FIELD_COUNT are stored */
    size_t field_count;   /* 0 if the quoting is invalid */
    size_t trimmed_count; /* excludes trailing empty fields */
    bool has_row_names;   /* of a header: fields[0] was inserted for a column of row names */
} csv_record;

/* Removes the first record from `remaining`. It spans several lines if a quoted field does. The
 * delimiter ' ' matches any sequence of spaces and tabs. */
csv_record und_csv_read_record(text_span *remaining, char delimiter, und_arena *arena);

#endif
