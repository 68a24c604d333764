#include "lib/numerics/log_sum.h"

#include <math.h>

void und_log_sum_add(und_log_sum *total, const double *exponents, size_t count)
{
    und_log_sum addend = {.max_exponent = -INFINITY};
    for (size_t i = 0; i < count; i++)
        addend.max_exponent = fmax(addend.max_exponent, exponents[i]);
    for (size_t i = 0; i < count; i++)
        addend.scaled_sum += exp(exponents[i] - addend.max_exponent);
    und_log_sum_merge(total, &addend);
}

void und_log_sum_merge(und_log_sum *total, const und_log_sum *addend)
{
    if (addend->scaled_sum == 0)
        return;
    if (total->scaled_sum == 0) {
        *total = *addend;
        return;
    }
    const double max_exponent = fmax(total->max_exponent, addend->max_exponent);
    *total = (und_log_sum){max_exponent,
                           total->scaled_sum * exp(total->max_exponent - max_exponent) +
                               addend->scaled_sum * exp(addend->max_exponent - max_exponent)};
}

double und_log_sum_get_log(const und_log_sum *total)
{
    return total->max_exponent + log(total->scaled_sum);
}
