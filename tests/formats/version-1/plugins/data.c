/* Independent logistic coordinates. <undiffuse/data.h> lists all that data can offer. */
#include <undiffuse/plugin.h>

#include <math.h>

typedef struct logistic {
    size_t dim;
    double scale;
} logistic;

/* x is [dim][width]. All randomness comes from the tile, so that results repeat. */
static void draw(const void *self, und_tile *tile, double *x)
{
    const logistic *law = self;
    und_uniforms(&tile->noise, UND_DRAW_DATA, tile->dim, tile->width, x);
    for (size_t i = 0; i < tile->dim * tile->width; i++)
        x[i] = law->scale * log(x[i] / (1 - x[i]));
}

static void log_density(const void *self, const und_tile *tile, const double *x, double *out)
{
    const logistic *law = self;
    und_fill(tile->width, -(double)tile->dim * log(law->scale), out);
    for (size_t row = 0; row < tile->dim; row++)
        for (size_t lane = 0; lane < tile->width; lane++) {
            double distance = fabs(x[row * tile->width + lane]) / law->scale;
            out[lane] -= distance + 2 * log1p(exp(-distance));
        }
}

static bool create(void *self, const und_setup *setup, und_data *data)
{
    const logistic *law = self;
    double *variance = und_alloc(setup->arena, law->dim, sizeof *variance);
    und_fill(law->dim, pow(M_PI * law->scale, 2) / 3, variance);

    data->dim = law->dim;
    data->draw = draw;
    data->log_density = log_density;
    data->mean = und_alloc(setup->arena, law->dim, sizeof *data->mean); /* zeros */
    data->variance = variance;
    data->smallest_scale = law->scale;
    return true;
}

static const und_param params[] = {
    {.key = "dim",
     .type = UND_COUNT,
     .offset = offsetof(logistic, dim),
     .fallback = "2",
     .bounds = UND_POSITIVE,
     .max = UND_MAX_DIM,
     .help = "the dimension"},
    {.key = "scale",
     .type = UND_REAL,
     .offset = offsetof(logistic, scale),
     .fallback = "0.5",
     .bounds = UND_POSITIVE,
     .help = "the distance over which a tail falls by a factor e"},
    {},
};

const und_plugin undiffuse_plugin = {
    .abi_version = UND_ABI_VERSION,
    .kind = UND_DATA,
    .name = "template",
    .summary = "independent logistic coordinates",
    .params = params,
    .size = sizeof(logistic),
    .create.data = create,
};
