#include "data/file/unicode.h"

#include <stdlib.h>
#include <string.h>
#include <utf8proc.h>

const char *und_file_normalize_name(const char *text, und_arena *arena)
{
    char *normalized = (char *)utf8proc_NFC((const uint8_t *)text);
    if (!normalized)
        return nullptr;
    const char *result = strcmp(normalized, text) == 0 ? text : und_format(arena, "%s", normalized);
    free(normalized);
    return result;
}
