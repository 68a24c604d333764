#include "data/file/symbols.h"

#include <math.h>

static const char *format_position(const file_data *file, size_t index, und_arena *arena)
{
    const size_t example = index / file->dim + 1;
    const size_t i = index % file->dim;
    const und_image_shape *image = &file->image;
    if (image->channels)
        return und_format(arena, "image %zu, channel %zu, row %zu, column %zu", example,
                          i / (image->rows * image->columns) + 1,
                          i / image->columns % image->rows + 1, i % image->columns + 1);
    return file->names ? und_format(arena, "row %zu, column \"%s\"", example, file->names[i])
                       : und_format(arena, "row %zu, column %zu", example, i + 1);
}

bool und_file_check_symbols(const und_setup *setup, const file_list *list, size_t symbol_count)
{
    for (const file_data *file = list->items; file < list->items + list->count; file++)
        for (size_t i = 0; i < file->count * file->dim; i++) {
            const double value = get_file_value(file, i);
            if (!isnan(value) &&
                (value < 0 || value >= (double)symbol_count || value != floor(value)))
                return und_refuse(setup, "symbols",
                                  "%s: %s is %.15g, but symbols = %zu allows only the integers 0 "
                                  "to %zu; correct the value or `symbols`",
                                  file->path, format_position(file, i, setup->arena), value,
                                  symbol_count, symbol_count - 1);
        }
    return true;
}
