#include "app/report/figures/panel_sources.h"

#include "app/report/figures/arrays.h"
#include "app/report/render/axes.h"

#include <string.h>

static bool has_time_axis(und_dataset_view dataset)
{
    return dataset.rank > 0 && strcmp(dataset.axes[0]->name, "time") == 0;
}

static size_t choose_time_sources(const und_figure_list *figures, und_dataset_view dataset,
                                  size_t max_count, und_panel_source *sources)
{
    const double *times = und_stage_view_read_axis(figures->view, dataset.axes[0]);
    size_t count = times ? und_smaller(dataset.shape[0], max_count) : 0;
    for (size_t i = 0; i < count; i++) {
        size_t time_index = und_get_subsample_index(dataset.shape[0], max_count, i);
        const char *title = und_format(figures->arena, "t = %s",
                                       und_format_short_number(figures->arena, times[time_index]));
        sources[i] = (und_panel_source){dataset, time_index, title};
    }
    return count;
}

size_t und_choose_panel_sources(const und_figure_list *figures, const char *name, size_t max_count,
                                und_panel_source *sources)
{
    und_stage_view *view = figures->view;
    und_dataset_view first_dataset = und_stage_view_find_dataset(view, 0, name);
    if (first_dataset.count == 0 || first_dataset.rank == 0)
        return 0;
    if (view->point_count == 1 && has_time_axis(first_dataset))
        return choose_time_sources(figures, first_dataset, max_count, sources);
    size_t count = 0;
    for (size_t i = 0; i < und_smaller(view->point_count, max_count); i++) {
        size_t point = und_get_subsample_index(view->point_count, max_count, i);
        und_dataset_view dataset = und_stage_view_find_dataset(view, point, name);
        if (und_dataset_view_has_shape(dataset, first_dataset.rank,
                                       first_dataset.axes[first_dataset.rank - 1]->name))
            sources[count++] =
                (und_panel_source){dataset, has_time_axis(dataset) ? dataset.shape[0] - 1 : 0,
                                   und_stage_view_format_point(view, point, nullptr)};
    }
    return count;
}
