#include "lib/data/subset.h"

#include "lib/data/sample.h"
#include "lib/data/statistics.h"

#include <math.h>

typedef struct data_subset {
    und_data source;
    size_t count;
    und_data sample; /* set only if the examples were sampled, rather than being the first rows */
} data_subset;

static int32_t read_sampled_row(const void *self, size_t row, const und_noise *noise, double *x)
{
    const data_subset *subset = self;
    return subset->sample.read(subset->sample.self, row, noise, x);
}

static int32_t read_prefix_row(const void *self, size_t row, const und_noise *noise, double *x)
{
    const data_subset *subset = self;
    size_t skipped_count = row < subset->count ? 0 : subset->source.count - subset->count;
    return subset->source.read(subset->source.self, row + skipped_count, noise, x);
}

static void draw_from_source(const void *self, und_tile *tile, double *x)
{
    const data_subset *subset = self;
    subset->source.draw(subset->source.self, tile, x);
}

static void compute_source_log_density(const void *self, const und_tile *tile, const double *x,
                                       double *out)
{
    const data_subset *subset = self;
    subset->source.log_density(subset->source.self, tile, x, out);
}

bool und_data_select_subset(und_data *data, size_t size, const und_setup *setup)
{
    if (data->count && size > data->count)
        return und_refuse(setup, "size", "size is %zu, but the data has only %zu training examples",
                          size, data->count);
    double bytes = (double)size * (double)(data->dim + 1) * sizeof(double);
    if (!data->count &&
        !und_check_memory(bytes, und_format(setup->arena, "a training set with size = %zu", size),
                          setup->error))
        return und_refuse(setup, "size", "%s", setup->error->message);

    /* largest_scale must also cover the source distribution, whose variance a small sample may
     * underestimate. */
    und_data_compute_statistics(data, setup->arena);
    data_subset *subset = und_alloc(setup->arena, 1, sizeof *subset);
    *subset = (data_subset){.source = *data, .count = size};
    if (!data->count) {
        subset->sample = und_data_draw_sample(data, size, setup->seed, setup->arena);
        data->read = read_sampled_row;
    } else if (data->read) {
        data->read = read_prefix_row;
    }
    data->population = !data->count || data->mixture ? &subset->source : nullptr;
    data->self = subset;
    data->count = size;
    data->draw = data->draw ? draw_from_source : nullptr;
    data->log_density = data->log_density ? compute_source_log_density : nullptr;
    data->mean = data->variance = data->covariance = nullptr;
    data->smallest_scale = data->largest_scale = 0;
    und_data_compute_statistics(data, setup->arena);
    data->largest_scale = fmax(data->largest_scale, subset->source.largest_scale);
    return true;
}
