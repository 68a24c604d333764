/* The decoded text of a table, and its lines. */
#ifndef UND_DATA_FILE_CSV_TEXT_H
#define UND_DATA_FILE_CSV_TEXT_H

#include "data/file/reader.h"

/* Not null-terminated. */
typedef struct text_span {
    const char *start;
    size_t length;
} text_span;

/* The text has no byte-order mark and no zero byte, and its line terminator is LF or CRLF. */
bool und_csv_decode_text(const read_context *context, file_buffer file, text_span *text);

/* Removes the first line from `remaining` and returns it, including its terminator. */
text_span und_csv_read_line(text_span *remaining);

size_t und_csv_count_newlines(text_span text);
/* Returns the 1-based number of the line of `text` that contains `position`. */
size_t und_csv_get_line_number(text_span text, const char *position);

static inline text_span advance_span(text_span text, size_t offset)
{
    return (text_span){text.start + offset, text.length - offset};
}

#endif
