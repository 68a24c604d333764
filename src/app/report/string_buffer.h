/* String building, and escaping of untrusted text for markup. */
#ifndef UND_REPORT_STRING_BUFFER_H
#define UND_REPORT_STRING_BUFFER_H

#include <stdio.h>
#include <undiffuse/memory.h>

/* An in-memory stream with the lifetime of its arena. */
typedef struct und_string_buffer {
    FILE *stream;
    char *bytes; /* bytes and size are valid after und_string_buffer_flush */
    size_t size;
} und_string_buffer;

und_string_buffer *und_string_buffer_new(und_arena *arena);
bool und_string_buffer_flush(und_string_buffer *buffer, und_error *error);

/* Returns "list, item", without the comma if either is empty. */
const char *und_join_with_comma(und_arena *arena, const char *list, const char *item);

/* Writes printable `text`, escaped for an HTML or XML element or attribute. */
void und_html_write_escaped(FILE *stream, const char *text);

#endif
