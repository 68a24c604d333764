/* The root mean square, over directions, of the 2-Wasserstein distance between projections (Rabin
 * et al. 2011). In one dimension that distance pairs the sorted values.
 *
 * The standard error is estimated from random half-samples. Small batches would underestimate it by
 * a factor of 2 for a mixture, where the error from mismatched weights decays only as
 * count^(-1/4). */
#include <undiffuse/sample.h>

#include "lib/numerics/radix_sort.h"

#include <math.h>
#include <stdlib.h>
#include <undiffuse/parallel.h>
#include <undiffuse/tile.h>

enum {
    DIRECTION_COUNT_2D = 16,
    DIRECTION_COUNT = 128,
    BLOCK_SIZE = 2048,
    UNROLL_COUNT = 8, /* entries loaded before any is stored, as in the radix sort */
    HALF_SAMPLE_COUNT = UND_BATCH_COUNT,
};

typedef struct projection_job {
    und_sample a, b;
    und_noise_key key;
    size_t direction_count;
    const uint32_t *half_masks; /* per point, then per direction: one bit per half-sample */
    und_batch_statistic squared_distances[DIRECTION_COUNT];
} projection_job;

/* In two dimensions the directions are evenly spaced, which is far more accurate than random
 * ones. */
static void choose_direction(const projection_job *self, size_t direction_index, double *direction)
{
    const size_t dim = self->a.dim;
    if (dim == 2) {
        direction[0] = cos(M_PI * (direction_index + 0.5) / self->direction_count);
        direction[1] = sin(M_PI * (direction_index + 0.5) / self->direction_count);
        return;
    }
    und_particle_normals(&(und_noise){.key = self->key, .particle = direction_index},
                         UND_DRAW_STAGE, dim, direction);
    double squared_norm = 0;
    for (size_t i = 0; i < dim; i++)
        squared_norm += direction[i] * direction[i];
    und_scale(dim, 1 / sqrt(squared_norm), direction, direction);
}

static void project_sample(und_sample sample, const double *direction, size_t first, size_t count,
                           double *out)
{
    und_fill(count, 0, out);
    for (size_t i = 0; i < sample.dim; i++)
        und_combine2(count, 1, out, direction[i], sample.values + i * sample.stride + first, out);
}

/* Sorts the projections, each with its half-sample membership mask as the payload. */
UND_VECTORISED static void sort_entries(const projection_job *self, und_sample sample,
                                        const double *direction, uint64_t *sorted,
                                        uint64_t *temporary)
{
    const size_t count = sample.count;
    und_radix_histogram histogram = {};
    double origin, values[BLOCK_SIZE];
    project_sample(self->b, direction, 0, 1, &origin);
    for (size_t first = 0; first < count; first += BLOCK_SIZE) {
        const size_t length = und_smaller(count - first, BLOCK_SIZE);
        project_sample(sample, direction, first, length, values);
        uint32_t keys[BLOCK_SIZE];
        for (size_t i = 0; i < length; i++) {
            keys[i] = und_sort_key_encode((float)(values[i] - origin));
            temporary[first + i] =
                (uint64_t)keys[i] << UND_SORT_KEY_SHIFT | self->half_masks[first + i];
        }
        und_radix_histogram_add(&histogram, keys, length);
    }
    und_radix_sort(&histogram, count, temporary, sorted);
}

UND_INLINE size_t select_keys_unrolled(size_t count, const uint64_t *source, uint32_t required_mask,
                                       uint32_t *keys, size_t selected_count)
{
    uint64_t entries[UNROLL_COUNT];
#pragma GCC unroll 8
    for (size_t i = 0; i < count; i++)
        entries[i] = source[i];
#pragma GCC unroll 8
    for (size_t i = 0; i < count; i++) {
        keys[selected_count] = entries[i] >> UND_SORT_KEY_SHIFT;
        selected_count += (~entries[i] & required_mask) == 0;
    }
    return selected_count;
}

/* Copies the keys of up to BLOCK_SIZE further entries that have all the bits of `required_mask`,
 * and returns their count. */
UND_INLINE size_t select_keys(const uint64_t **next, const uint64_t *end, uint32_t required_mask,
                              uint32_t *keys)
{
    const uint64_t *entry = *next;
    size_t selected_count = 0;
    for (; selected_count + UNROLL_COUNT <= BLOCK_SIZE && end - entry >= UNROLL_COUNT;
         entry += UNROLL_COUNT)
        selected_count =
            select_keys_unrolled(UNROLL_COUNT, entry, required_mask, keys, selected_count);
    for (; selected_count < BLOCK_SIZE && entry < end; entry++)
        selected_count = select_keys_unrolled(1, entry, required_mask, keys, selected_count);
    *next = entry;
    return selected_count;
}

UND_INLINE double sum_squared_differences(size_t count, const uint32_t *a, const uint32_t *b)
{
    double sum = 0;
#pragma omp simd reduction(+ : sum)
    for (size_t i = 0; i < count; i++) {
        /* NOLINTNEXTLINE(clang-analyzer-core.CallAndMessage): count is at most each selected count
         */
        double difference = (double)und_sort_key_decode(a[i]) - und_sort_key_decode(b[i]);
        sum += difference * difference;
    }
    return sum;
}

/* A cursor over both sorted samples, for one half-sample or for the full sample. */
typedef struct merge_cursor {
    const uint64_t *a, *b;
    double sum;
    size_t count;
} merge_cursor;

UND_VECTORISED static bool accumulate_block(merge_cursor *cursor, const uint64_t *a_end,
                                            const uint64_t *b_end, uint32_t required_mask)
{
    uint32_t a[BLOCK_SIZE], b[BLOCK_SIZE];
    const size_t count = und_smaller(select_keys(&cursor->a, a_end, required_mask, a),
                                     select_keys(&cursor->b, b_end, required_mask, b));
    cursor->sum += sum_squared_differences(count, a, b);
    cursor->count += count;
    return count == BLOCK_SIZE;
}

/* Random directions contribute to the sampling error, so each half-sample uses only half of
 * them. */
static bool is_direction_in_half(const projection_job *self, size_t half, size_t direction_index)
{
    return self->direction_count < DIRECTION_COUNT ||
           self->half_masks[self->a.count + direction_index] >> half & 1;
}

static void measure_projection(void *context, size_t direction_index)
{
    projection_job *self = context;
    const size_t count = self->a.count;
    und_arena *scratch = und_arena_new();
    double *direction = und_take(scratch, self->a.dim, sizeof *direction);
    choose_direction(self, direction_index, direction);
    uint64_t *a = und_take(scratch, 3 * count, sizeof *a);
    uint64_t *b = a + count, *temporary = b + count;
    sort_entries(self, self->a, direction, a, temporary);
    sort_entries(self, self->b, direction, b, temporary);

    merge_cursor full_cursor = {.a = a, .b = b}, half_cursors[HALF_SAMPLE_COUNT];
    for (size_t half = 0; half < HALF_SAMPLE_COUNT; half++)
        half_cursors[half] = full_cursor;
    /* The half-sample cursors advance together, so that the entries stay in the cache. */
    for (bool has_more = true; has_more;) {
        has_more = false;
        for (size_t half = 0; half < HALF_SAMPLE_COUNT; half++)
            if (is_direction_in_half(self, half, direction_index))
                has_more |= accumulate_block(&half_cursors[half], a + count, b + count, 1U << half);
    }
    while (accumulate_block(&full_cursor, a + count, b + count, 0))
        ;
    self->squared_distances[direction_index].full_sample = full_cursor.sum / full_cursor.count;
    for (size_t half = 0; half < HALF_SAMPLE_COUNT; half++)
        if (is_direction_in_half(self, half, direction_index))
            self->squared_distances[direction_index].batches[half] =
                half_cursors[half].sum / half_cursors[half].count;
    und_arena_free(scratch);
}

/* The masks are the same in every call, so that differences between distances are paired. */
static const uint32_t *generate_half_masks(size_t count, und_arena *arena)
{
    unsigned short rng_state[] = {1, 2, 3};
    uint32_t *half_masks = und_take(arena, count, sizeof *half_masks);
    for (size_t i = 0; i < count; i++)
        half_masks[i] = (uint32_t)ldexp(erand48(rng_state), HALF_SAMPLE_COUNT);
    return half_masks;
}

und_batch_statistic und_compute_sliced_wasserstein(und_sample a, und_sample b, und_noise_key key)
{
    und_arena *scratch = und_arena_new();
    projection_job job = {.a = a,
                          .b = b,
                          .key = key,
                          .half_masks = generate_half_masks(a.count + DIRECTION_COUNT, scratch)};
    job.direction_count = a.dim == 1 ? 1 : a.dim == 2 ? DIRECTION_COUNT_2D : DIRECTION_COUNT;
    und_parallel_for(job.direction_count, measure_projection, &job);

    und_batch_statistic distance = {};
    for (size_t direction_index = 0; direction_index < job.direction_count; direction_index++)
        distance.full_sample += job.squared_distances[direction_index].full_sample;
    distance.full_sample = sqrt(distance.full_sample / job.direction_count);
    for (size_t half = 0; half < HALF_SAMPLE_COUNT; half++) {
        double sum = 0;
        size_t used_direction_count = 0;
        for (size_t direction_index = 0; direction_index < job.direction_count; direction_index++) {
            sum += job.squared_distances[direction_index].batches[half];
            used_direction_count += is_direction_in_half(&job, half, direction_index);
        }
        /* Half-samples vary about the full-sample value as full samples vary about the true one; a
         * batch's standard deviation is larger by this factor. */
        distance.batches[half] = sqrt(HALF_SAMPLE_COUNT) * sqrt(sum / used_direction_count);
    }
    und_arena_free(scratch);
    return distance;
}
