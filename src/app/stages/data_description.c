#include "app/stages/data_description.h"

#include "app/io/sanitize.h"

#include <jansson.h>
#include <stdlib.h>

enum { MAX_LISTED_NAMES = 6, MAX_NAME_WIDTH = 24 };

static const char *format_count(size_t count, const char *singular, const char *plural,
                                und_arena *arena)
{
    return und_format(arena, "%zu %s", count, count == 1 ? singular : plural);
}

/* Returns " (a, b, ...)", or "" if `names` is nullptr. */
static const char *format_names(const char *const *names, size_t count, und_arena *arena)
{
    if (!names)
        return "";
    const char *text = "";
    for (size_t i = 0; i < count && i < MAX_LISTED_NAMES; i++)
        text = und_format(arena, "%s%s%s", text, i ? ", " : "",
                          und_text_truncate(arena, names[i], MAX_NAME_WIDTH));
    return und_format(arena, " (%s%s)", text, count > MAX_LISTED_NAMES ? ", ..." : "");
}

static const char *format_rows(const und_data *data, und_arena *arena)
{
    const und_row_counts *rows = &data->rows;
    const char *text = data->image.channels
                           ? format_count(rows->read, "image read", "images read", arena)
                           : format_count(rows->read, "row read", "rows read", arena);
    if (rows->missing)
        text = und_format(arena, "%s, %zu dropped for missing values", text, rows->missing);
    if (rows->other_class)
        text = und_format(arena, "%s, %zu dropped for their class", text, rows->other_class);
    if (rows->skipped_lines)
        text = und_format(arena, "%s, %s skipped", text,
                          format_count(rows->skipped_lines, "line", "lines", arena));
    return text;
}

static const char *format_summary(const und_data *data, und_arena *arena)
{
    const und_image_shape *image = &data->image;
    const char *shape =
        image->channels
            ? und_format(arena, "%zu x %zu x %zu values", image->channels, image->rows,
                         image->columns)
            : und_format(arena, "%s%s", format_count(data->dim, "column", "columns", arena),
                         format_names(data->names, data->dim, arena));
    const char *text = und_format(arena, "%s; %s", format_rows(data, arena), shape);
    if (data->symbol_count)
        text = und_format(arena, "%s; %zu symbols", text, data->symbol_count);
    if (data->class_names)
        return und_format(arena, "%s; %s%s", text,
                          format_count(data->classes, "class", "classes", arena),
                          format_names(data->class_names, data->classes, arena));
    return data->classes ? und_format(arena, "%s; labels up to %zu", text, data->classes - 1)
                         : text;
}

void und_add_data_attributes(und_outputs *outputs, const und_data *data)
{
    if (data->rows.read)
        und_add_attribute(outputs, "data_summary", format_summary(data, outputs->arena));
    if (!data->class_names)
        return;
    json_t *names = json_array();
    for (size_t i = 0; i < data->classes; i++)
        json_array_append_new(names, json_string(data->class_names[i]));
    char *text = json_dumps(names, 0);
    json_decref(names);
    und_defer(outputs->arena, free, text);
    und_add_attribute(outputs, "class_names", text);
}
