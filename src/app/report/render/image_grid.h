/* Renders a grid of small images as a PNG. */
#ifndef UND_REPORT_RENDER_IMAGE_GRID_H
#define UND_REPORT_RENDER_IMAGE_GRID_H

#include "app/report/render/figure.h"

/* `values` is [channel][row][column], or nullptr for a blank cell. */
typedef struct und_image {
    const double *values;
    double black_level, white_level;
} und_image;

typedef struct und_image_grid {
    size_t channel_count, height, width; /* of each image; three channels are RGB */
    size_t row_count, column_count;
    size_t columns_per_group; /* a wider gap follows each group; 0 for no groups */
    und_image *images;        /* [row_count][column_count] */
} und_image_grid;

/* Sets figure->png, scaled by an integer factor to about the page width. */
void und_image_grid_render(const und_image_grid *grid, und_arena *arena, und_figure *figure);

#endif
