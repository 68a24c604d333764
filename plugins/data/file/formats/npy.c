/* NumPy's .npy, versions 1 to 3: a Python dictionary of descr, fortran_order and shape, then the
 * values. */
#include "data/file/formats/array.h"

#include <ctype.h>
#include <limits.h>
#include <stdlib.h>
#include <string.h>

enum { VERSION_OFFSET = 6, LENGTH_OFFSET = 8, MAX_VERSION = 3, DECIMAL_BASE = 10 };

/* Returns the text after `key` and its colon, or "" if `key` is absent. */
static const char *find_header_value(const char *header, const char *key)
{
    const char *cursor = strstr(header, key);
    if (!cursor)
        return "";
    cursor += strlen(key);
    cursor += strspn(cursor, "'\" ");
    return *cursor == ':' ? cursor + 1 + strspn(cursor + 1, " ") : "";
}

/* A quoted byte order, kind and size, as in '<f8'. */
static bool parse_dtype(const char *text, stored_array *array)
{
    if (!*text || strspn(text, "'\"") != 1 || strspn(text + 1, "<>|=") != 1 ||
        strspn(text + 2, "fiub") != 1)
        return false;
    char *end;
    size_t size = strtoul(text + 3, &end, DECIMAL_BASE);
    array->big_endian =
        text[1] == '>' || (text[1] == '=' && __BYTE_ORDER__ == __ORDER_BIG_ENDIAN__);
    array->kind = text[2] == 'b' ? ELEMENT_UNSIGNED : (element_kind)text[2];
    array->element_size = size;
    bool is_common_size =
        size == sizeof(int16_t) || size == sizeof(int32_t) || size == sizeof(int64_t);
    return *end == *text &&
           (is_common_size || size == (array->kind == ELEMENT_FLOAT ? sizeof(long double) : 1));
}

static bool parse_shape(const char *text, stored_array *array)
{
    if (*text != '(')
        return false;
    text += 1 + strspn(text + 1, " ");
    while (isdigit((unsigned char)*text) && array->rank < UND_MAX_RANK) {
        char *end;
        array->shape[array->rank++] = strtoull(text, &end, DECIMAL_BASE);
        text = end + strspn(end, "L, "); /* Python 2 wrote 3L */
    }
    return *text == ')';
}

static bool find_header(const read_context *context, file_buffer file, const char **header,
                        file_buffer *payload)
{
    if (file.size < LENGTH_OFFSET + sizeof(uint32_t))
        return REJECT(context,
                      "the .npy header is truncated (file size %zu bytes); save the file again",
                      file.size);
    const int version = file.bytes[VERSION_OFFSET];
    if (version < 1 || version > MAX_VERSION)
        return REJECT(context,
                      "the file uses version %d of the .npy format, and only 1 to %d are supported",
                      version, MAX_VERSION);

    const size_t start = LENGTH_OFFSET + (version == 1 ? sizeof(uint16_t) : sizeof(uint32_t));
    size_t length = 0;
    for (size_t i = start; i > LENGTH_OFFSET; i--)
        length = length << CHAR_BIT | file.bytes[i - 1];
    if (length > file.size - start)
        return REJECT(context,
                      "the .npy header is truncated (file size %zu bytes); save the file again",
                      file.size);
    *header = memcpy(und_alloc(context->scratch, length + 1, 1), file.bytes + start, length);
    *payload = (file_buffer){file.bytes + start + length, file.size - start - length};
    return true;
}

bool und_file_read_npy(const read_context *context, file_buffer file, file_data *out)
{
    const char *header = "";
    stored_array array = {};
    if (!find_header(context, file, &header, &array.elements))
        return false;

    const char *order = find_header_value(header, "fortran_order");
    array.column_major = strncmp(order, "True", strlen("True")) == 0;
    if ((!array.column_major && strncmp(order, "False", strlen("False")) != 0) ||
        !parse_shape(find_header_value(header, "shape"), &array))
        return REJECT(
            context,
            "the .npy header is corrupt (invalid fortran_order or shape); save the file again");
    if (!parse_dtype(find_header_value(header, "descr"), &array))
        return REJECT(context,
                      "the array's dtype is not a real number type; text, records, objects and "
                      "complex numbers cannot be read, so save array.astype(float)");
    return und_file_read_array(context, &array, out);
}
