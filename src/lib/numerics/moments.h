/* Running covariances, accumulated like und_moments. */
#ifndef UND_NUMERICS_MOMENTS_H
#define UND_NUMERICS_MOMENTS_H

#include "lib/core/private_export.h"

#include <undiffuse/moments.h>

typedef struct und_comoments {
    double center[2];
    double sums[3][3]; /* of (x - center[0])^j (y - center[1])^k */
} und_comoments;

UND_PRIVATE_API void und_comoments_add(und_comoments *moments, const double *x, const double *y,
                                       size_t count);
UND_PRIVATE_API void und_comoments_merge(und_comoments *total, const und_comoments *addend);
UND_PRIVATE_API und_estimate und_comoments_get_covariance(const und_comoments *moments);

#endif
