/* A sample held in memory, for the statistics that cannot be streamed. */
#ifndef UNDIFFUSE_SAMPLE_H
#define UNDIFFUSE_SAMPLE_H

#include <undiffuse/moments.h>
#include <undiffuse/noise.h>

typedef struct und_sample {
    size_t dim, count;
    size_t stride;        /* at least `count` */
    const double *values; /* [dim][stride], in original units; symbols are integers */
} und_sample;

UND_API und_sample und_sample_get_slice(und_sample sample, size_t first, size_t count);

/* Fills x[dim][width] from index `first`, padding with the last point. Returns the number of lanes
 * that are not padding. */
UND_API size_t und_sample_load_tile(und_sample sample, size_t first, size_t width, double *x);

/* The standard error of a statistic that is not a mean is estimated from its variation over
 * batches. */
enum { UND_BATCH_COUNT = 20 };

typedef struct und_batch_statistic {
    double full_sample, batches[UND_BATCH_COUNT];
} und_batch_statistic;

UND_API und_estimate und_batch_statistic_get_estimate(const und_batch_statistic *statistic);

/* The sliced 2-Wasserstein distance between two samples of one size. Above two dimensions, `key`
 * selects the directions. Batches are paired between calls. */
UND_API und_batch_statistic und_compute_sliced_wasserstein(und_sample a, und_sample b,
                                                           und_noise_key key);

#endif
