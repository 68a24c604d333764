/* Vectorized arithmetic on arrays of floats, for network layers. Reductions have a fixed order. */
#ifndef UNDIFFUSE_LANE_MATH_H
#define UNDIFFUSE_LANE_MATH_H

#include <undiffuse/export.h>
#include <undiffuse/simd.h>

#include <stddef.h>

/* total[count] += addend[count] */
UND_API void und_accumulate(size_t count, const float *addend, float *total);

/* total[count] += factor * addend[count], for UND_VECTORISED functions. `count` is a multiple of
 * UND_LANES. */
UND_INLINE void und_add_multiple(size_t count, float factor, const float *addend, float *total)
{
#pragma omp simd
    for (size_t i = 0; i < count; i++)
        total[i] += factor * addend[i];
}

/* A vector of UND_LANES / 2 accumulators; the compiler would not keep an array in registers. */
typedef float und_half_lanes
    __attribute__((vector_size(UND_LANES / 2 * sizeof(float)), aligned(sizeof(float)), may_alias));

UND_INLINE float und_half_lanes_total(const und_half_lanes *sums)
{
    const und_half_lanes s = *sums;
    return ((s[0] + s[4]) + (s[2] + s[6])) + ((s[1] + s[5]) + (s[3] + s[7]));
}

UND_INLINE float und_lane_dot(size_t count, const float *a, const float *b)
{
    und_half_lanes low = {};
    und_half_lanes high = {};
    for (size_t i = 0; i < count; i += UND_LANES) {
        low += ((const und_half_lanes *)(a + i))[0] * ((const und_half_lanes *)(b + i))[0];
        high += ((const und_half_lanes *)(a + i))[1] * ((const und_half_lanes *)(b + i))[1];
    }
    low += high;
    return und_half_lanes_total(&low);
}

UND_INLINE float und_lane_sum(size_t count, const float *a)
{
    und_half_lanes sums = {};
    for (size_t i = 0; i < count; i += UND_LANES)
        sums += ((const und_half_lanes *)(a + i))[0] + ((const und_half_lanes *)(a + i))[1];
    return und_half_lanes_total(&sums);
}

#endif
