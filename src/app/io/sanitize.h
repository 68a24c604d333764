/* Sanitizes untrusted text for display. */
#ifndef UND_IO_SANITIZE_H
#define UND_IO_SANITIZE_H

#include <undiffuse/memory.h>

/* Returns valid UTF-8 without terminal control sequences: control characters, bidirectional
 * overrides and invalid bytes become U+FFFD. Line breaks and tabs become spaces. */
const char *und_text_sanitize(und_arena *arena, const char *text);
/* The same, keeping line breaks and tabs. */
const char *und_text_sanitize_lines(und_arena *arena, const char *text);

/* Both measure width in terminal columns: 2 for a wide character, 0 for a combining one.
 * Truncated text ends with an ellipsis. */
size_t und_text_measure_width(const char *text);
const char *und_text_truncate(und_arena *arena, const char *text, size_t width);

#endif
