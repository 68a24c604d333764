/* Selection of the ranges and ticks of a figure's axes. */
#ifndef UND_REPORT_RENDER_AXES_H
#define UND_REPORT_RENDER_AXES_H

#include "app/report/render/figure.h"

/* Sets a finite range with min < max on every axis, and clears `is_log` on an axis without positive
 * values. */
void und_figure_resolve_axes(und_figure *figure);

/* Maps `value` to its fractional position on a resolved axis: 0 at min and 1 at max. */
double und_plot_axis_normalize(const und_plot_axis *axis, double value);

typedef struct und_tick {
    double value;
    const char *text; /* nullptr for a minor tick */
} und_tick;

enum { UND_MAX_TICKS = 128 };

/* Writes the ticks of a resolved axis, of which about `target_count` are labeled. Returns the tick
 * count. */
size_t und_plot_axis_choose_ticks(const und_plot_axis *axis, double target_count, und_arena *arena,
                                  und_tick *ticks);

/* Formats `exponent` in Unicode superscript digits. */
const char *und_format_superscript(und_arena *arena, int exponent);

/* Formats `value` to at most three significant digits, with a Unicode minus sign. */
const char *und_format_short_number(und_arena *arena, double value);

#endif
