#include <undiffuse/sample.h>

#include <string.h>
#include <undiffuse/tile.h>

und_sample und_sample_get_slice(und_sample sample, size_t first, size_t count)
{
    sample.values += first;
    sample.count = count;
    return sample;
}

size_t und_sample_load_tile(und_sample sample, size_t first, size_t width, double *x)
{
    size_t active_lane_count = und_smaller(sample.count - first, width);
    for (size_t i = 0; i < sample.dim; i++) {
        double *row = memcpy(x + i * width, sample.values + i * sample.stride + first,
                             active_lane_count * sizeof *x);
        und_fill(width - active_lane_count, row[active_lane_count - 1], row + active_lane_count);
    }
    return active_lane_count;
}

und_estimate und_batch_statistic_get_estimate(const und_batch_statistic *statistic)
{
    und_moments batches = {};
    und_moments_add(&batches, statistic->batches, UND_BATCH_COUNT);
    return (und_estimate){.value = statistic->full_sample, .se = und_moments_get_mean(&batches).se};
}
