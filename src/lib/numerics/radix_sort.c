#include "lib/numerics/radix_sort.h"

/* This many entries are loaded before any is stored. Where speculative store bypass is disabled, a
 * load waits for the address of every earlier store. */
enum { UNROLL_COUNT = 8 };

UND_VECTORISED void und_radix_histogram_add(und_radix_histogram *histogram, const uint32_t *keys,
                                            size_t count)
{
    for (size_t i = 0; i < count; i++) {
        const uint32_t key = keys[i];
        for (int digit = 0; digit < UND_RADIX_DIGIT_COUNT; digit++)
            histogram->counts[digit][(key >> digit * UND_RADIX_DIGIT_BITS) % UND_RADIX + 1]++;
    }
}

UND_INLINE void scatter_entries(size_t count, const uint64_t *source, int shift,
                                uint32_t *bucket_offsets, uint64_t *destination)
{
    uint64_t entries[UNROLL_COUNT];
    uint32_t destinations[UNROLL_COUNT];
#pragma GCC unroll 8
    for (size_t i = 0; i < count; i++)
        entries[i] = source[i];
#pragma GCC unroll 8
    for (size_t i = 0; i < count; i++)
        destinations[i] = bucket_offsets[(entries[i] >> shift) % UND_RADIX]++;
#pragma GCC unroll 8
    for (size_t i = 0; i < count; i++)
        destination[destinations[i]] = entries[i];
}

UND_VECTORISED void und_radix_sort(und_radix_histogram *histogram, size_t count, uint64_t *entries,
                                   uint64_t *sorted)
{
    for (int digit = 0; digit < UND_RADIX_DIGIT_COUNT; digit++) {
        const int shift = UND_SORT_KEY_SHIFT + digit * UND_RADIX_DIGIT_BITS;
        const uint64_t *source = digit % 2 ? sorted : entries;
        uint64_t *destination = digit % 2 ? entries : sorted;
        uint32_t *bucket_offsets = histogram->counts[digit];
        for (size_t bucket = 1; bucket < UND_RADIX; bucket++)
            bucket_offsets[bucket] += bucket_offsets[bucket - 1];
        size_t i = 0;
        for (; i + UNROLL_COUNT <= count; i += UNROLL_COUNT)
            scatter_entries(UNROLL_COUNT, source + i, shift, bucket_offsets, destination);
        for (; i < count; i++)
            scatter_entries(1, source + i, shift, bucket_offsets, destination);
    }
}
