/* Helpers for text and byte strings. */
#ifndef UNDIFFUSE_TEXT_H
#define UNDIFFUSE_TEXT_H

#include <string.h>

/* `bytes` need not be null-terminated. */
static inline bool und_starts_with(const void *bytes, size_t size, const char *prefix)
{
    return size >= strlen(prefix) && memcmp(bytes, prefix, strlen(prefix)) == 0;
}

#endif
