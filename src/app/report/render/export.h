/* Plots as files for print: SVG with a physical size, or PDF or PNG converted by rsvg-convert. */
#ifndef UND_REPORT_RENDER_EXPORT_H
#define UND_REPORT_RENDER_EXPORT_H

#include "app/report/render/figure.h"
#include "app/report/string_buffer.h"

typedef struct und_export_options {
    const char *format; /* svg, pdf or png */
    size_t width_mm;    /* the width available to the layout */
    size_t font_size;   /* in points */
} und_export_options;

/* Returns the file's contents, or nullptr on failure. */
const und_string_buffer *und_figure_export(und_figure *figure, const und_export_options *options,
                                           und_arena *arena, und_error *error);

#endif
