#include "lib/data/sample.h"

#include <undiffuse/parallel.h>

#include <math.h>
#include <string.h>

enum { MAX_LOW_DIM = 64, LOW_DIM_TILE_WIDTH = 1024 };

/* A sample for estimating moments has sample_value_count / dim rows, within these limits. */
static constexpr double sample_value_count = 1 << 23;
static constexpr double min_sample_rows = 64;
static constexpr double max_sample_rows = 1 << 16;

typedef struct data_sample {
    const und_data *source; /* valid only while the rows are drawn */
    size_t dim, count;
    und_noise_key key;
    double *values; /* [count][dim] */
    int32_t *labels;
} data_sample;

static size_t choose_tile_width(const und_data *data)
{
    return data->dim <= MAX_LOW_DIM ? LOW_DIM_TILE_WIDTH : UND_LANES;
}

static void draw_tile(void *context, size_t index)
{
    data_sample *sample = context;
    const size_t dim = sample->dim;
    const size_t width = choose_tile_width(sample->source);
    und_arena *arena = und_arena_new();
    und_tile tile = und_tile_new(arena, dim, width, sample->key);
    tile.noise.particle = index * width;
    double *x = und_scratch(&tile, dim);
    und_data_draw(sample->source, &tile, x);
    for (size_t lane = 0, row = index * width; lane < width && row < sample->count; lane++, row++) {
        sample->labels[row] = tile.label[lane];
        for (size_t i = 0; i < dim; i++)
            sample->values[row * dim + i] = x[i * width + lane];
    }
    und_arena_free(arena);
}

static int32_t read_sampled_row(const void *self, size_t row, const und_noise *, double *x)
{
    const data_sample *sample = self;
    memcpy(x, sample->values + row * sample->dim, sample->dim * sizeof *x);
    return sample->labels[row];
}

und_data und_data_draw_sample(const und_data *data, size_t count, uint64_t seed, und_arena *arena)
{
    data_sample *sample = und_alloc(arena, 1, sizeof *sample);
    *sample = (data_sample){
        .source = data,
        .dim = data->dim,
        .count = count,
        .key = und_noise_key_for(seed, "/training set"), /* no stage can have this name */
        .values = und_take(arena, count * data->dim, sizeof(double)),
        .labels = und_take(arena, count, sizeof(int32_t)),
    };
    und_parallel_for(und_divide_up(count, choose_tile_width(data)), draw_tile, sample);
    return (und_data){.self = sample, .dim = data->dim, .count = count, .read = read_sampled_row};
}

und_data und_data_get_representative_rows(const und_data *data, und_arena *arena)
{
    if (data->count && !data->cropped)
        return *data;
    double row_count = fmax(sample_value_count / (double)data->dim, min_sample_rows);
    return und_data_draw_sample(data, (size_t)fmin(row_count, max_sample_rows), 0, arena);
}

double und_data_get_dequantization_variance(const und_data *data, size_t index)
{
    const double unit_interval_variance = 1.0 / 12;
    double width = data->quantum / (data->scale ? data->scale[index] : 1);
    return data->dequantized ? unit_interval_variance * width * width : 0;
}
