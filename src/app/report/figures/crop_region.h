/* The region of a density's grid that has visible mass. */
#ifndef UND_REPORT_FIGURES_CROP_REGION_H
#define UND_REPORT_FIGURES_CROP_REGION_H

#include "app/report/figures/panel_sources.h"

enum { UND_MAX_CROP_REGIONS = 8 };

/* A range of cells along the first two spatial axes, at the central index of any others. */
typedef struct und_crop_region {
    und_panel_source source;
    size_t start[2], extent[2];
} und_crop_region;

/* Writes one region for each panel source of `density`, and returns their count. Recorded times
 * share one range of cells; sweep points do not. */
size_t und_choose_crop_regions(const und_figure_list *figures, size_t max_count,
                               und_crop_region *regions);

/* Density and component are [extent[0]][extent[1]]. A component is nullptr unless it is on the
 * density's grid. */
const double *und_crop_region_read_density(und_stage_view *view, const und_crop_region *region);
const double *und_crop_region_read_component(und_stage_view *view, const und_crop_region *region,
                                             const char *name, size_t component);
const double *und_crop_region_read_centers(und_stage_view *view, const und_crop_region *region,
                                           size_t axis);

double und_find_peak(const double *values, size_t count);

#endif
