#include "data/file/csv/text.h"

#include <undiffuse/text.h>

#include <iconv.h>

static bool convert_from_utf16(const read_context *context, file_buffer *file)
{
    size_t capacity = 2 * file->size; /* a code unit expands to at most three bytes */
    char *converted = und_take(context->scratch, capacity, 1);
    char *input = (char *)file->bytes, *output = converted;
    iconv_t converter = iconv_open("UTF-8", "UTF-16");
    size_t status = iconv(converter, &input, &file->size, &output, &capacity);
    iconv_close(converter);
    size_t offset = (size_t)(input - (char *)file->bytes);
    *file = (file_buffer){(uint8_t *)converted, (size_t)(output - converted)};
    return status != (size_t)-1 ||
           REJECT(context, "cannot decode UTF-16 at byte %zu; save the file as UTF-8", offset);
}

bool und_csv_decode_text(const read_context *context, file_buffer file, text_span *text)
{
    static const char utf8_byte_order_mark[] = "\uFEFF", dos_end_of_file = 0x1A;
    bool is_utf16 = und_starts_with(file.bytes, file.size, "\xFF\xFE") ||
                    und_starts_with(file.bytes, file.size, "\xFE\xFF");
    if (is_utf16 && !convert_from_utf16(context, &file))
        return false;
    if (memchr(file.bytes, 0, file.size))
        return REJECT(context, "the file is not a text table in UTF-8, nor .npy, HDF5, IDX or PNG; "
                               "export it as one of these");

    uint8_t *end = file.bytes + file.size;
    for (uint8_t *c = file.bytes; (c = memchr(c, '\r', (size_t)(end - c))); c++)
        if (c + 1 == end || c[1] != '\n')
            *c = '\n';
    *text = (text_span){(const char *)file.bytes, file.size};
    while (und_starts_with(text->start, text->length, utf8_byte_order_mark))
        *text = advance_span(*text, strlen(utf8_byte_order_mark));
    text->length -= text->length && text->start[text->length - 1] == dos_end_of_file;
    return true;
}

text_span und_csv_read_line(text_span *remaining)
{
    const char *newline = memchr(remaining->start, '\n', remaining->length);
    text_span line = {remaining->start,
                      newline ? (size_t)(newline - remaining->start) + 1 : remaining->length};
    *remaining = advance_span(*remaining, line.length);
    return line;
}

size_t und_csv_count_newlines(text_span text)
{
    size_t count = 0;
    while (text.length) {
        text_span line = und_csv_read_line(&text);
        count += line.start[line.length - 1] == '\n';
    }
    return count;
}

size_t und_csv_get_line_number(text_span text, const char *position)
{
    return 1 + und_csv_count_newlines((text_span){text.start, (size_t)(position - text.start)});
}
