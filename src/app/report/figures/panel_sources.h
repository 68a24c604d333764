/* Chooses the recorded times or sweep points that a figure's panels show. */
#ifndef UND_REPORT_FIGURES_PANEL_SOURCES_H
#define UND_REPORT_FIGURES_PANEL_SOURCES_H

#include "app/report/figures/figure_list.h"

/* The data of one panel. If the output's first axis is `time`, it is one recorded time, or the last
 * time of a sweep point. */
typedef struct und_panel_source {
    und_dataset_view dataset;
    size_t time_index;
    const char *title;
} und_panel_source;

/* Writes at most `max_count` sources, all with the rank and last axis of the first, and returns
 * their count. An output whose first axis is not `time` has one source per sweep point. */
size_t und_choose_panel_sources(const und_figure_list *figures, const char *name, size_t max_count,
                                und_panel_source *sources);

#endif
