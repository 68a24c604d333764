/* The report: one self-contained HTML page without scripts. */
#ifndef UND_REPORT_HTML_H
#define UND_REPORT_HTML_H

#include "app/report/render/export.h"

typedef struct und_report {
    const char *input_path, *output_path;
    const char *figure_directory;      /* if not nullptr, each figure is also written there */
    und_export_options export_options; /* for the plots in figure_directory */
    /* Outputs of und_report_write. */
    const char *backup_path; /* new path of a file at output_path that was not a report */
    size_t figure_count;
    size_t omitted_plot_count; /* plots omitted because gnuplot is not installed */
} und_report;

bool und_report_write(und_report *report, und_arena *arena, und_error *error);

#endif
