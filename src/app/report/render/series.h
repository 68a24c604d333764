/* The gnuplot commands that draw a panel's series. */
#ifndef UND_REPORT_RENDER_SERIES_H
#define UND_REPORT_RENDER_SERIES_H

#include "app/report/render/figure.h"
#include "app/report/render/gnuplot.h"

/* Writes the data and the `plot` command of a panel whose axes are resolved. */
void und_gnuplot_write_plot(und_gnuplot_script *script, const und_panel *panel);

/* Draws the legend symbol of `series` from `left` to `right` at `y`, in screen coordinates. */
void und_gnuplot_write_legend_symbol(und_gnuplot_script *script, const und_series *series,
                                     double left, double right, double y);

#endif
