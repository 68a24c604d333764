/* A running sum of exponentials that neither overflows nor underflows. Zeroed memory is an empty
 * sum. */
#ifndef UND_NUMERICS_LOG_SUM_H
#define UND_NUMERICS_LOG_SUM_H

#include "lib/core/private_export.h"

#include <stddef.h>

typedef struct und_log_sum {
    double max_exponent, scaled_sum; /* the sum is exp(max_exponent) * scaled_sum */
} und_log_sum;

/* Adds the exponential of each of the finite exponents[count]. */
UND_PRIVATE_API void und_log_sum_add(und_log_sum *total, const double *exponents, size_t count);
UND_PRIVATE_API void und_log_sum_merge(und_log_sum *total, const und_log_sum *addend);
UND_PRIVATE_API double und_log_sum_get_log(const und_log_sum *total);

#endif
