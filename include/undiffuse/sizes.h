/* Minimum, maximum and ceiling division for size_t. */
#ifndef UNDIFFUSE_SIZES_H
#define UNDIFFUSE_SIZES_H

#include <stddef.h>

static inline size_t und_smaller(size_t a, size_t b)
{
    return a < b ? a : b;
}

static inline size_t und_larger(size_t a, size_t b)
{
    return a > b ? a : b;
}

static inline size_t und_divide_up(size_t count, size_t divisor)
{
    return (count + divisor - 1) / divisor;
}

static inline size_t und_round_up(size_t count, size_t multiple)
{
    return und_divide_up(count, multiple) * multiple;
}

#endif
