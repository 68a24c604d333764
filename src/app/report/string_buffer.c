#include "app/report/string_buffer.h"

#include <stdlib.h>
#include <string.h>

static void free_buffer(void *resource)
{
    und_string_buffer *buffer = resource;
    fclose(buffer->stream);
    free(buffer->bytes);
}

und_string_buffer *und_string_buffer_new(und_arena *arena)
{
    und_string_buffer *buffer = und_alloc(arena, 1, sizeof *buffer);
    buffer->stream = open_memstream(&buffer->bytes, &buffer->size);
    if (!buffer->stream)
        abort(); /* out of memory */
    und_defer(arena, free_buffer, buffer);
    return buffer;
}

bool und_string_buffer_flush(und_string_buffer *buffer, und_error *error)
{
    return (fflush(buffer->stream) == 0 && !ferror(buffer->stream)) ||
           und_fail(error, UND_FAILED, "out of memory after %zu bytes of report text",
                    buffer->size);
}

const char *und_join_with_comma(und_arena *arena, const char *list, const char *item)
{
    return und_format(arena, "%s%s%s", list, *list && *item ? ", " : "", item);
}

void und_html_write_escaped(FILE *stream, const char *text)
{
    for (; *text; text++)
        if (strchr("&<>\"'", *text))
            fprintf(stream, "&#%d;", *text);
        else
            fputc(*text, stream);
}
