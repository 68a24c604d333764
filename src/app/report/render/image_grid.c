#include "app/report/render/image_grid.h"

#include <limits.h>
#include <math.h>
#include <png.h>
#include <string.h>

enum { PAGE_WIDTH = 960, MAX_ZOOM = 8, GAP = 3, GROUP_GAP = 12, RGB_CHANNELS = 3 };

/* The color of a NAN pixel, which cannot occur in a grayscale image. */
static const png_byte nan_color[RGB_CHANNELS] = {0x56, 0xB4, 0xE9};

typedef struct grid_canvas {
    const und_image_grid *grid;
    size_t zoom, width, height;
    png_byte *bytes;
} grid_canvas;

static size_t get_column_left(const grid_canvas *canvas, size_t column)
{
    const und_image_grid *grid = canvas->grid;
    size_t group_count = grid->columns_per_group ? column / grid->columns_per_group : 0;
    return column * (grid->width * canvas->zoom + GAP) + group_count * GROUP_GAP;
}

static size_t get_row_top(const grid_canvas *canvas, size_t row)
{
    return row * (canvas->grid->height * canvas->zoom +
                  (canvas->grid->columns_per_group ? GROUP_GAP : GAP));
}

static png_byte quantize_pixel(const und_image *image, double value)
{
    double fraction = (value - image->black_level) / (image->white_level - image->black_level);
    return (png_byte)rint(UCHAR_MAX * fmin(fmax(fraction, 0), 1));
}

static void draw_image(const grid_canvas *canvas, const und_image *image, size_t left, size_t top)
{
    const und_image_grid *grid = canvas->grid;
    size_t channel_stride = grid->channel_count >= RGB_CHANNELS ? grid->height * grid->width : 0;
    for (size_t y = 0; y < grid->height * canvas->zoom; y++)
        for (size_t x = 0; x < grid->width * canvas->zoom; x++) {
            const double *values =
                image->values + y / canvas->zoom * grid->width + x / canvas->zoom;
            png_byte *pixel = canvas->bytes + ((top + y) * canvas->width + left + x) * RGB_CHANNELS;
            for (size_t c = 0; c < RGB_CHANNELS; c++)
                pixel[c] = isnan(values[c * channel_stride])
                               ? nan_color[c]
                               : quantize_pixel(image, values[c * channel_stride]);
        }
}

void und_image_grid_render(const und_image_grid *grid, und_arena *arena, und_figure *figure)
{
    grid_canvas canvas = {.grid = grid, .zoom = MAX_ZOOM + 1};
    do {
        canvas.zoom--;
        canvas.width = get_column_left(&canvas, grid->column_count - 1) + grid->width * canvas.zoom;
    } while (canvas.width > PAGE_WIDTH && canvas.zoom > 1);
    canvas.height = get_row_top(&canvas, grid->row_count - 1) + grid->height * canvas.zoom;
    size_t size = canvas.width * canvas.height * RGB_CHANNELS;
    canvas.bytes = memset(und_take(arena, size, 1), UCHAR_MAX, size);
    for (size_t i = 0; i < grid->row_count * grid->column_count; i++)
        if (grid->images[i].values)
            draw_image(&canvas, &grid->images[i], get_column_left(&canvas, i % grid->column_count),
                       get_row_top(&canvas, i / grid->column_count));

    png_image png_header = {
        .version = PNG_IMAGE_VERSION,
        .width = (png_uint_32)canvas.width,
        .height = (png_uint_32)canvas.height,
        .format = PNG_FORMAT_RGB,
    };
    png_alloc_size_t png_size = PNG_IMAGE_PNG_SIZE_MAX(png_header);
    void *png = und_take(arena, png_size, 1);
    if (!png_image_write_to_memory(&png_header, png, &png_size, false, canvas.bytes, 0, nullptr))
        return;
    figure->png = png;
    figure->png_size = png_size;
}
