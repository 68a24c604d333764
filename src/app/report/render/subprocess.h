/* Runs a program that converts its stdin to its stdout. */
#ifndef UND_REPORT_RENDER_SUBPROCESS_H
#define UND_REPORT_RENDER_SUBPROCESS_H

#include "app/report/string_buffer.h"

/* `input` must be flushed. Returns the program's stdout, or nullptr on failure. Sets *is_missing if
 * arguments[0] is not on the PATH. */
const und_string_buffer *und_run_filter(und_arena *arena, const char *const *arguments,
                                        const und_string_buffer *input, bool *is_missing,
                                        und_error *error);

#endif
