/* Running moments with standard errors. Powers are summed about the first value seen, so a mean
 * far larger than the standard deviation costs no accuracy. Zeroed memory is an empty accumulator.
 */
#ifndef UNDIFFUSE_MOMENTS_H
#define UNDIFFUSE_MOMENTS_H

#include <undiffuse/export.h>

#include <stddef.h>

typedef struct und_moments {
    double center;
    double sums[5]; /* of (x - center)^k; sums[0] is the count */
} und_moments;

/* A value and its standard error. With fewer than two samples, a variance or covariance is 0 and
 * every standard error is NAN. */
typedef struct und_estimate {
    double value, se;
} und_estimate;

UND_API void und_moments_add(und_moments *moments, const double *x, size_t count);
UND_API void und_moments_merge(und_moments *total, const und_moments *addend);
UND_API und_estimate und_moments_get_mean(const und_moments *moments);
UND_API und_estimate und_moments_get_variance(const und_moments *moments);

UND_API und_estimate und_estimate_proportion(double success_count, double trial_count);

#endif
