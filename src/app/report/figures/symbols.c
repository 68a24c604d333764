/* Sequences of symbols: samples as colored rows or as text, and how they change over a run. */

#include "app/report/figures/arrays.h"
#include "app/report/figures/figure_list.h"
#include "app/report/figures/panel_sources.h"
#include "app/report/render/image_grid.h"

#include <math.h>
#include <stdlib.h>
#include <undiffuse/array_math.h>

enum { CHANNEL_COUNT = 3, MAX_SITES = 256, MAX_ROWS = 33, MAX_PANELS = 4, MAX_TEXTS = 8 };

size_t und_get_figure_symbol_count(const und_figure_list *figures, size_t point)
{
    const und_group_info *point_group = und_stage_view_get_point_group(figures->view, point);
    const char *text = und_group_get_attribute(figures->view->group, "symbol_count");
    if (!text && point_group)
        text = und_group_get_attribute(point_group, "symbol_count");
    return text ? strtoul(text, nullptr, 10) : 0;
}

/* Successive symbols differ in hue by the golden angle. A mask is light gray. */
static double get_intensity(double symbol, size_t symbol_count, size_t channel)
{
    const double mask_intensity = 0.88, golden_angle = 2.399963229728653, blue_hue = 3.7;
    if (!(symbol >= 0 && symbol < (double)symbol_count))
        return mask_intensity;
    const double hue =
        blue_hue + golden_angle * symbol - 2 * M_PI * (double)channel / CHANNEL_COUNT;
    return 0.4 + 0.14 * fmod(symbol, 2) + 0.35 * cos(hue);
}

static und_image create_image(const double *symbols, size_t size, size_t symbol_count,
                              und_arena *arena)
{
    double *values = und_take(arena, CHANNEL_COUNT * size, sizeof *values);
    for (size_t i = 0; i < CHANNEL_COUNT * size; i++)
        values[i] = get_intensity(symbols[i % size], symbol_count, i / size);
    return (und_image){values, 0, 1};
}

/* Returns the text of each symbol, or nullptr if the symbols have no names. */
static const und_dataset_info *find_symbol_names(const und_figure_list *figures, size_t point)
{
    const und_dataset_info *axis = und_stage_view_find_dataset(figures->view, point, "symbol").info;
    return axis && axis->labels ? axis : nullptr;
}

/* With `is_one_line`, a line break is shown as U+21B5. */
static const char *format_sequence(const und_dataset_info *names, const double *symbols,
                                   size_t length, bool is_one_line, und_arena *arena)
{
    const char *text = "";
    for (size_t i = 0; i < length; i++) {
        const bool is_named = symbols[i] >= 0 && symbols[i] < (double)names->count;
        const char *name = is_named ? names->labels[(size_t)symbols[i]] : "?";
        text = und_format(arena, "%s%s", text, is_one_line && *name == '\n' ? "\u21b5" : name);
    }
    return text;
}

static void draw_samples(und_figure_list *figures)
{
    und_arena *arena = figures->arena;
    und_panel_source sources[MAX_PANELS];
    const size_t count = und_choose_panel_sources(figures, "samples", MAX_PANELS, sources);
    if (!count || !und_dataset_view_has_shape(sources[0].dataset, 2, "dim"))
        return;
    const size_t *shape = sources[0].dataset.shape;
    const und_image_grid grid = {CHANNEL_COUNT,
                                 und_smaller(shape[0], MAX_ROWS),
                                 und_smaller(shape[1], MAX_SITES),
                                 1,
                                 count,
                                 .columns_per_group = 1,
                                 .images = und_alloc(arena, count, sizeof(und_image))};
    const char *text = nullptr, *titles = "";
    for (size_t i = 0; i < count; i++) {
        const und_dataset_view dataset = sources[i].dataset;
        const double *symbols = dataset.shape[0] < grid.height || dataset.shape[1] < grid.width
                                    ? nullptr
                                    : und_stage_view_read(figures->view, dataset, (size_t[]){0, 0},
                                                          (size_t[]){grid.height, grid.width});
        if (!symbols)
            return;
        const und_dataset_info *names = find_symbol_names(figures, dataset.point);
        grid.images[i] = create_image(symbols, grid.height * grid.width,
                                      und_get_figure_symbol_count(figures, dataset.point), arena);
        titles = und_format(arena, "%s%s%s", titles, i ? "; " : " In order: ", sources[i].title);
        for (size_t row = 0; names && row < und_smaller(grid.height, MAX_TEXTS / count); row++)
            text = und_format(
                arena, "%s%s%s", text ? text : "", text ? "\n\n" : "",
                format_sequence(names, symbols + row * grid.width, grid.width, false, arena));
    }
    und_figure *figure = und_figure_list_add(
        figures, (und_figure){.name = "sequences",
                              .text = text,
                              .caption = und_format(
                                  arena, "The first samples, %s.%s%s",
                                  text ? "as text" : "one per row, with a color for each symbol",
                                  count > 1 ? titles : "", count > 1 ? "." : "")});
    if (!text)
        und_image_grid_render(&grid, arena, figure);
}

/* Reads rows[grid->height][grid->width] of one path, at evenly spaced indices of the time axis. */
static const double *read_path(und_figure_list *figures, und_dataset_view dataset, size_t time_axis,
                               size_t path, const und_image_grid *grid)
{
    double *rows = und_take(figures->arena, grid->height * grid->width, sizeof *rows);
    for (size_t row = 0; row < grid->height; row++) {
        size_t start[3] = {path, path, 0};
        start[time_axis] = und_get_subsample_index(dataset.shape[time_axis], MAX_ROWS, row);
        const double *symbols =
            und_stage_view_read(figures->view, dataset, start, (size_t[]){1, 1, grid->width});
        if (!symbols)
            return nullptr;
        und_scale(grid->width, 1, symbols, rows + row * grid->width);
    }
    return rows;
}

static void draw_paths(und_figure_list *figures)
{
    und_arena *arena = figures->arena;
    const size_t point = figures->view->point_count - 1;
    und_dataset_view dataset = und_stage_view_find_dataset(figures->view, point, "trajectories");
    const size_t time_axis = dataset.info ? 1 : 0;
    if (!dataset.info)
        dataset = und_stage_view_find_dataset(figures->view, point, "snapshots");
    if (!und_dataset_view_has_shape(dataset, 3, "dim"))
        return;
    const und_dataset_info *names = find_symbol_names(figures, point);
    const size_t width = und_smaller(dataset.shape[2], MAX_SITES);
    const size_t count = names ? 1
                               : und_smaller(dataset.shape[1 - time_axis],
                                             und_smaller(MAX_SITES / width, MAX_PANELS));
    const und_image_grid grid = {CHANNEL_COUNT,
                                 und_smaller(dataset.shape[time_axis], MAX_ROWS),
                                 width,
                                 1,
                                 count,
                                 .columns_per_group = 1,
                                 .images = und_alloc(arena, count, sizeof(und_image))};
    const char *text = nullptr;
    for (size_t path = 0; path < count; path++) {
        const double *rows = read_path(figures, dataset, time_axis, path, &grid);
        if (!rows)
            return;
        grid.images[path] = create_image(rows, grid.height * width,
                                         und_get_figure_symbol_count(figures, point), arena);
        for (size_t row = 0; names && row < grid.height; row++)
            text = und_format(arena, "%s%s\n", text ? text : "",
                              format_sequence(names, rows + row * width, width, true, arena));
    }
    const char *point_text = und_stage_view_format_point(figures->view, point, nullptr);
    und_figure *figure = und_figure_list_add(
        figures,
        (und_figure){.name = "unmasking",
                     .text = text,
                     .caption = und_format(
                         arena,
                         "%s from the start of the run at the top to its end at "
                         "the bottom%s%s. A mask is %s.",
                         count > 1 ? "One sequence in each panel," : "One sequence,",
                         *point_text ? ", for " : "", point_text, text ? "a block" : "gray")});
    if (!text)
        und_image_grid_render(&grid, arena, figure);
}

void und_draw_symbols(und_figure_list *figures)
{
    draw_samples(figures);
    draw_paths(figures);
}
