#include <undiffuse/placeholder_data.h>

#include <math.h>

static void fail_to_draw(const void *, und_tile *tile, double *x)
{
    und_callback_fail("this stage needs examples, but the model supplies only their shape; set "
                      "`data`");
    und_fill(tile->dim * tile->width, NAN, x);
}

void und_data_init_placeholder(und_data *data, und_arena *arena)
{
    double *ones = und_take(arena, data->dim, sizeof *ones);
    und_fill(data->dim, 1, ones);
    data->mean = und_alloc(arena, data->dim, sizeof *data->mean);
    data->variance = ones;
    data->largest_scale = 1;
    data->draw = fail_to_draw;
}

bool und_data_is_placeholder(const und_data *data)
{
    return data->draw == fail_to_draw;
}
