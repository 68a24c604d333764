/* Runs gnuplot. A script contains only numbers and trusted commands, never a figure's text: gnuplot
 * draws placeholders, which are replaced by the text in the finished SVG. */
#ifndef UND_REPORT_RENDER_GNUPLOT_H
#define UND_REPORT_RENDER_GNUPLOT_H

#include "app/report/string_buffer.h"

typedef struct und_gnuplot_script {
    und_arena *arena;
    und_string_buffer *commands;
    size_t text_count;
    const char **texts;
} und_gnuplot_script;

und_gnuplot_script *und_gnuplot_script_new(und_arena *arena);
void und_gnuplot_append(und_gnuplot_script *script, const char *format, ...) UND_PRINTF(2);
/* Registers printable `text`, and returns its quoted placeholder. */
const char *und_gnuplot_add_placeholder(und_gnuplot_script *script, const char *text);

/* Returns the SVG, or nullptr on failure. Sets *is_gnuplot_missing if gnuplot is not installed. */
const und_string_buffer *und_gnuplot_run(und_gnuplot_script *script, bool *is_gnuplot_missing,
                                         und_error *error);

#endif
