#include "app/io/sanitize.h"

#include <string.h>
#include <utf8proc.h>

static const char replacement[] = "\uFFFD";

/* Returns the byte length of the character at `text`. An invalid byte is one U+FFFD. */
static size_t decode_character(const char *text, int32_t *code_point)
{
    utf8proc_ssize_t length = utf8proc_iterate((const uint8_t *)text, -1, code_point);
    if (length > 0)
        return (size_t)length;
    *code_point = U'\uFFFD';
    return 1;
}

static bool is_unsafe(int32_t code_point)
{
    const utf8proc_property_t *property = utf8proc_get_property(code_point);
    switch (property->bidi_class) {
    case UTF8PROC_BIDI_CLASS_LRE:
    case UTF8PROC_BIDI_CLASS_RLE:
    case UTF8PROC_BIDI_CLASS_LRO:
    case UTF8PROC_BIDI_CLASS_RLO:
    case UTF8PROC_BIDI_CLASS_PDF:
    case UTF8PROC_BIDI_CLASS_LRI:
    case UTF8PROC_BIDI_CLASS_RLI:
    case UTF8PROC_BIDI_CLASS_FSI:
    case UTF8PROC_BIDI_CLASS_PDI:
        return true;
    default: /* XML forbids U+FFFE and U+FFFF */
        return property->category == UTF8PROC_CATEGORY_CC || code_point == 0xFFFE ||
               code_point == 0xFFFF;
    }
}

static const char *sanitize_text(und_arena *arena, const char *text, bool keep_line_breaks)
{
    char *sanitized = und_alloc(arena, strlen(text) * strlen(replacement) + 1, 1), *end = sanitized;
    while (*text) {
        int32_t code_point;
        text += text[0] == '\r' && text[1] == '\n';
        size_t length = decode_character(text, &code_point);
        if (*text == '\n' || *text == '\t')
            *end++ = keep_line_breaks ? *text : ' ';
        else if (is_unsafe(code_point))
            end = stpcpy(end, replacement);
        else
            end += utf8proc_encode_char(code_point, (uint8_t *)end);
        text += length;
    }
    return sanitized;
}

const char *und_text_sanitize(und_arena *arena, const char *text)
{
    return sanitize_text(arena, text, false);
}

const char *und_text_sanitize_lines(und_arena *arena, const char *text)
{
    return sanitize_text(arena, text, true);
}

size_t und_text_measure_width(const char *text)
{
    size_t width = 0;
    for (int32_t code_point; *text; width += (size_t)utf8proc_charwidth(code_point))
        text += decode_character(text, &code_point);
    return width;
}

const char *und_text_truncate(und_arena *arena, const char *text, size_t width)
{
    if (und_text_measure_width(text) <= width)
        return text;
    const char *end = text;
    for (size_t used_width = 0;;) {
        int32_t code_point;
        size_t length = decode_character(end, &code_point);
        used_width += (size_t)utf8proc_charwidth(code_point);
        if (used_width >= width)
            return und_format(arena, "%.*s\u2026", (int)(end - text), text);
        end += length;
    }
}
