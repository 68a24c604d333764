/* Fills tiles with examples, and converts between original and normalized units. */
#include <undiffuse/data.h>

#include <math.h>
#include <string.h>

/* The last draw index reserved for data, so that `read` may use the others. */
enum { ROW_DRAW_INDEX = UND_DRAW_PRIOR - 1 };

static void sample_generator(const und_data *data, und_tile *tile, double *x)
{
    for (size_t lane = 0; lane < tile->width; lane++)
        tile->label[lane] = UND_NO_LABEL;
    und_mark mark = und_arena_mark(tile->scratch);
    data->draw(data->self, tile, x);
    und_arena_rewind(tile->scratch, mark);
}

/* Transposes UND_LANES examples at a time, so that each store fills whole cache lines. */
static void gather_rows(const und_data *data, const size_t *rows, und_tile *tile, double *x)
{
    const size_t dim = data->dim;
    double *examples = und_take(tile->scratch, UND_LANES * dim, sizeof *examples);
    und_noise noise = tile->noise;
    for (size_t first = 0; first < tile->width; first += UND_LANES) {
        for (size_t k = 0; k < UND_LANES; k++, noise.particle++)
            tile->label[first + k] =
                data->read(data->self, rows[first + k], &noise, examples + k * dim);
        for (size_t i = 0; i < dim; i++)
            for (size_t k = 0; k < UND_LANES; k++)
                x[i * tile->width + first + k] = examples[k * dim + i];
    }
}

static void read_consecutive_rows(const und_data *data, size_t first, size_t count, und_tile *tile,
                                  double *x)
{
    und_mark mark = und_arena_mark(tile->scratch);
    size_t *rows = und_take(tile->scratch, tile->width, sizeof *rows);
    for (size_t lane = 0; lane < tile->width; lane++)
        rows[lane] = first + (tile->noise.particle + lane) % count;
    gather_rows(data, rows, tile, x);
    und_arena_rewind(tile->scratch, mark);
}

static void read_random_rows(const und_data *data, und_tile *tile, double *x)
{
    const size_t width = tile->width;
    und_mark mark = und_arena_mark(tile->scratch);
    size_t *rows = und_take(tile->scratch, width, sizeof *rows);
    double *u = und_scratch(tile, 2);
    und_uniforms(&tile->noise, ROW_DRAW_INDEX, 2, width, u);
    for (size_t lane = 0; lane < width; lane++) {
        /* 32 bits alone would bias the choice of row in a large data set. */
        double uniform = u[lane] + (u[width + lane] - 0.5) * 0x1p-32;
        rows[lane] = (size_t)(uniform * (double)data->count) % data->count;
    }
    gather_rows(data, rows, tile, x);
    und_arena_rewind(tile->scratch, mark);
}

void und_data_draw(const und_data *data, und_tile *tile, double *x)
{
    if (data->count)
        read_random_rows(data, tile, x);
    else
        sample_generator(data, tile, x);
}

void und_data_take(const und_data *data, und_tile *tile, double *x)
{
    if (data->count)
        read_consecutive_rows(data, 0, data->count, tile, x);
    else
        sample_generator(data, tile, x);
}

void und_data_take_held_out(const und_data *data, und_tile *tile, double *x)
{
    if (data->test_count)
        read_consecutive_rows(data, data->count, data->test_count, tile, x);
    else
        sample_generator(data, tile, x);
}

bool und_data_has_held_out(const und_data *data)
{
    return data->test_count || data->draw;
}

UND_VECTORISED static void convert_units(const und_data *data, bool to_original_units, size_t width,
                                         const double *x, double *out)
{
    memmove(out, x, data->dim * width * sizeof *out);
    for (size_t i = 0; data->scale && i < data->dim; i++, out += width) {
        const double shift = data->shift[i];
        const double scale = data->scale[i];
        for (size_t lane = 0; lane < width; lane++)
            out[lane] = to_original_units ? shift + scale * out[lane] : (out[lane] - shift) / scale;
    }
}

void und_data_to_own_units(const und_data *data, size_t width, const double *x, double *out)
{
    convert_units(data, true, width, x, out);
}

void und_data_to_working_scale(const und_data *data, size_t width, const double *x, double *out)
{
    convert_units(data, false, width, x, out);
}

double und_data_get_min_quantization_step(const und_data *data)
{
    double max_scale = data->scale ? 0 : 1;
    for (size_t i = 0; data->scale && i < data->dim; i++)
        max_scale = fmax(max_scale, fabs(data->scale[i]));
    return data->quantum / max_scale;
}

double und_data_log_jacobian(const und_data *data)
{
    double sum = 0;
    for (size_t i = 0; data->scale && i < data->dim; i++)
        sum -= log(data->scale[i]);
    return sum;
}

double und_pooled_mean(const und_data *data)
{
    double mean = 0;
    for (size_t i = 0; i < data->dim; i++)
        mean += data->mean[i] / (double)data->dim;
    return mean;
}

double und_pooled_variance(const und_data *data)
{
    const double mean = und_pooled_mean(data);
    double variance = 0;
    for (size_t i = 0; i < data->dim; i++)
        variance += data->variance[i] + (data->image.channels ? pow(data->mean[i] - mean, 2) : 0);
    return variance / (double)data->dim;
}
