#ifndef UND_DATA_COMMON_POINT_SET_H
#define UND_DATA_COMMON_POINT_SET_H

#include <undiffuse/mixture.h>

/* Returns the uniform distribution over points[count][dim]. */
static inline und_mixture make_point_mixture(size_t count, size_t dim, const double *points,
                                             und_arena *arena)
{
    double *weights = und_take(arena, count, sizeof *weights);
    und_fill(count, 1 / (double)count, weights);
    return (und_mixture){
        .dim = dim,
        .count = count,
        .weights = weights,
        .means = points,
        .variances = und_alloc(arena, count * dim, sizeof(double)),
    };
}

#endif
