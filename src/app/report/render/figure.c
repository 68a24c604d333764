#include "app/report/render/figure.h"

#include <undiffuse/dynamic_array.h>

und_panel *und_figure_add_panel(und_arena *arena, und_figure *figure, und_panel panel)
{
    figure->panels =
        und_array_grow(arena, figure->panels, figure->panel_count, sizeof(und_panel *));
    return figure->panels[figure->panel_count++] = und_copy(arena, &panel, 1, sizeof panel);
}

void und_panel_add_series(und_arena *arena, und_panel *panel, und_series series)
{
    if (!series.x || !series.y || series.count == 0)
        return;
    panel->series = und_array_grow(arena, panel->series, panel->series_count, sizeof series);
    panel->series[panel->series_count++] = series;
}
