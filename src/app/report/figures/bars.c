/* Bar charts of outputs with labeled axes, such as error sources or a comparison's claims. */
#include "app/io/sanitize.h"
#include "app/report/figures/arrays.h"
#include "app/report/figures/figure_list.h"
#include "app/report/figures/labels.h"
#include "app/report/figures/panel_sources.h"
#include "app/report/string_buffer.h"

#include <string.h>

enum { MAX_POINTS = 4, MAX_BARS = 32, MAX_NAME_WIDTH = 48 };

static bool is_categorical(und_dataset_view dataset)
{
    bool is_eligible = dataset.info->headline && dataset.rank > 0 && dataset.count > 1 &&
                       dataset.count <= MAX_BARS &&
                       strcmp(dataset.info->units, UND_FLAG_UNITS) != 0;
    for (size_t i = 0; is_eligible && i < dataset.rank; i++)
        is_eligible = dataset.axes[i]->labels && strcmp(dataset.axes[i]->name, "dim") != 0;
    return is_eligible;
}

static const char *format_bar_name(const und_figure_list *figures, und_dataset_view dataset,
                                   size_t bar_index)
{
    const char *name = "";
    for (size_t i = dataset.rank; i-- > 0; bar_index /= dataset.shape[i]) {
        const char *label = und_stage_view_format_coordinate(figures->view, dataset.axes[i],
                                                             bar_index % dataset.shape[i]);
        if (dataset.rank > 1)
            label = und_format(figures->arena, "%s %s", label,
                               und_text_sanitize(figures->arena, dataset.axes[i]->name));
        name = und_join_with_comma(figures->arena, label, name);
    }
    return und_text_truncate(figures->arena, name, MAX_NAME_WIDTH);
}

/* Draws the floor if it is a scalar, common to all bars. */
static void add_floor_line(const und_figure_list *figures, und_panel *panel,
                           und_dataset_view dataset)
{
    und_arena *arena = figures->arena;
    und_dataset_view floor_dataset = und_stage_view_find_dataset(
        figures->view, dataset.point, und_format(arena, "%s_floor", dataset.info->name));
    const double *value = floor_dataset.rank == 0
                              ? und_stage_view_read(figures->view, floor_dataset, nullptr, nullptr)
                              : nullptr;
    if (value)
        und_panel_add_series(arena, panel,
                             (und_series){UND_STYLE_DOTTED, UND_BLACK, .label = "floor", .count = 2,
                                          .x = und_make_pair(arena, *value, *value),
                                          .y = und_make_pair(arena, -1, (double)dataset.count)});
}

static void add_bar_panel(const und_figure_list *figures, und_figure *figure,
                          und_dataset_view dataset)
{
    const double max_linear_ratio = 100;
    und_stage_view *view = figures->view;
    und_arena *arena = figures->arena;
    const char **names = und_take(arena, dataset.count, sizeof *names);
    double *bar_positions = und_take(arena, dataset.count, sizeof *bar_positions);
    for (size_t i = 0; i < dataset.count; i++) {
        names[i] = format_bar_name(figures, dataset, i);
        bar_positions[i] = (double)i;
    }
    const double *values = und_stage_view_read(view, dataset, nullptr, nullptr);
    bool is_log = und_has_ratio_above(values, dataset.count, max_linear_ratio);
    und_panel panel = {
        .title = und_stage_view_format_point(view, dataset.point, nullptr),
        .x = {.label = und_format_quantity_label(figures, dataset.info, nullptr), .is_log = is_log},
        .y = {.category_count = dataset.count, .categories = names},
    };
    und_series bars = {
        .style = is_log ? UND_STYLE_MARKERS : UND_STYLE_BARS,
        .is_horizontal = true,
        .count = dataset.count,
        .x = values,
        .y = bar_positions,
        .se = und_stage_view_read(view, und_dataset_view_make(dataset.info->se, dataset.point),
                                  nullptr, nullptr),
    };
    und_panel_add_series(arena, &panel, bars);
    add_floor_line(figures, &panel, dataset);
    und_figure_add_panel(arena, figure, panel);
}

static void draw_bar_chart(und_figure_list *figures, const und_dataset_info *info)
{
    if (!is_categorical(und_dataset_view_make(info, 0)))
        return;
    und_panel_source sources[MAX_POINTS];
    size_t count = und_choose_panel_sources(figures, info->name, MAX_POINTS, sources);
    und_figure *figure =
        und_figure_list_add(figures, (und_figure){.name = info->name,
                                                  .caption = und_format_caption(figures, info),
                                                  .column_count = 2,
                                                  .has_shared_axes = true});
    for (size_t i = 0; i < count; i++)
        if (is_categorical(sources[i].dataset))
            add_bar_panel(figures, figure, sources[i].dataset);
}

void und_draw_bars(und_figure_list *figures)
{
    und_figure_list_for_each_dataset(figures, draw_bar_chart);
}
