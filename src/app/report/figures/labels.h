/* Captions and axis labels, from a dataset's metadata. */
#ifndef UND_REPORT_FIGURES_LABELS_H
#define UND_REPORT_FIGURES_LABELS_H

#include "app/report/figures/figure_list.h"

/* Returns the dataset's name with spaces for underscores. */
const char *und_format_display_name(und_arena *arena, const und_dataset_info *info);
/* Returns a caption built from the dataset's long name. */
const char *und_format_caption(const und_figure_list *figures, const und_dataset_info *info);
/* Returns `display_name`, or the dataset's long name if that is nullptr, followed by the units. */
const char *und_format_quantity_label(const und_figure_list *figures, const und_dataset_info *info,
                                      const char *display_name);
/* Return the name of state coordinate `index` on the axis `dim`; the label adds the units. */
const char *und_format_coordinate_name(const und_figure_list *figures, const und_dataset_info *dim,
                                       size_t index);
const char *und_format_coordinate_label(const und_figure_list *figures, const und_dataset_info *dim,
                                        size_t index);

#endif
