#include "app/report/figures/labels.h"

#include "app/io/sanitize.h"
#include "app/report/render/axes.h"

#include <ctype.h>
#include <string.h>

const char *und_format_caption(const und_figure_list *figures, const und_dataset_info *info)
{
    char *caption = und_format(figures->arena, "%s%s.", info->long_name,
                               info->se ? ", with two standard errors" : "");
    *caption = (char)toupper((unsigned char)*caption);
    return und_text_sanitize(figures->arena, caption);
}

const char *und_format_display_name(und_arena *arena, const und_dataset_info *info)
{
    char *display_name = und_format(arena, "%s", info->name);
    for (char *c = display_name; (c = strchr(c, '_'));)
        *c = ' ';
    return display_name;
}

static const char *replace_first(und_arena *arena, const char *text, const char *pattern,
                                 const char *replacement)
{
    const char *match = strstr(text, pattern);
    return match ? und_format(arena, "%.*s%s%s", (int)(match - text), text, replacement,
                              match + strlen(pattern))
                 : text;
}

const char *und_format_quantity_label(const und_figure_list *figures, const und_dataset_info *info,
                                      const char *display_name)
{
    enum { MAX_LONG_NAME_WIDTH = 36, MAX_EXPONENT = 4 };
    und_arena *arena = figures->arena;
    if (!display_name)
        display_name = und_text_measure_width(info->long_name) <= MAX_LONG_NAME_WIDTH
                           ? info->long_name
                           : und_format_display_name(arena, info);
    display_name = und_text_sanitize(arena, display_name);
    if (strcmp(info->units, "1") == 0)
        return display_name;
    if (strcmp(info->units, UND_TIME_UNITS) == 0)
        return und_format(arena, "%s t", display_name);
    const char *units = und_text_sanitize(arena, info->units);
    units = replace_first(arena, units, UND_DATA_UNITS "^0", "1");
    units = replace_first(arena, units, UND_DATA_UNITS, "data units");
    units = replace_first(arena, units, UND_TIME_UNITS, "time");
    for (int exponent = -MAX_EXPONENT; exponent <= MAX_EXPONENT; exponent++)
        units = replace_first(arena, units, und_format(arena, "^%d", exponent),
                              und_format_superscript(arena, exponent));
    return und_format(arena, "%s (%s)", display_name, units);
}

const char *und_format_coordinate_name(const und_figure_list *figures, const und_dataset_info *dim,
                                       size_t index)
{
    if (dim->labels)
        return und_stage_view_format_coordinate(figures->view, dim, index);
    return dim->count == 1 ? "x" : und_format(figures->arena, "x%zu", index + 1);
}

const char *und_format_coordinate_label(const und_figure_list *figures, const und_dataset_info *dim,
                                        size_t index)
{
    const char *name = und_format_coordinate_name(figures, dim, index);
    return dim->labels ? name : und_format(figures->arena, "%s (data units)", name);
}
