/* Branch-free exp and log, so that a loop over lanes that calls them still vectorizes, which a call
 * to libm prevents. The polynomials are Chebyshev interpolants. */
#ifndef UNDIFFUSE_VECTOR_MATH_H
#define UNDIFFUSE_VECTOR_MATH_H

#include <float.h>
#include <math.h>
#include <stdint.h>
#include <undiffuse/simd.h>

typedef union und_double_bits {
    double value;
    uint64_t bits;
} und_double_bits;

typedef union und_float_bits {
    float value;
    uint32_t bits;
} und_float_bits;

enum {
    UND_DOUBLE_FRACTION = DBL_MANT_DIG - 1, /* the number of stored mantissa bits */
    UND_DOUBLE_BIAS = DBL_MAX_EXP - 1,
    UND_FLOAT_FRACTION = FLT_MANT_DIG - 1,
    UND_FLOAT_BIAS = FLT_MAX_EXP - 1,
};

/* ln 2 split in two. The first part has so few bits that its product with an exponent is exact. */
#define UND_LN2_HEAD 0.693145751953125
#define UND_LN2_TAIL 1.4286068203094173e-06
#define UND_LN2 0.6931471805599453
#define UND_LOG2_E 1.4426950408889634

/* Adding one of these rounds to an integer k, and leaves k's biased exponent in the low bits. */
#define UND_DOUBLE_ROUNDER (0x1.8p52 + UND_DOUBLE_BIAS)
#define UND_FLOAT_ROUNDER (0x1.8p23F + UND_FLOAT_BIAS)

/* Horner's method. `coefficients` starts with the constant term. */
UND_INLINE double und_polynomial(double x, const double *coefficients, int term_count)
{
    double sum = coefficients[term_count - 1];
#pragma GCC unroll 16
    for (int k = term_count - 2; k >= 0; k--)
        sum = sum * x + coefficients[k];
    return sum;
}

UND_INLINE float und_polynomialf(float x, const float *coefficients, int term_count)
{
    float sum = coefficients[term_count - 1];
#pragma GCC unroll 16
    for (int k = term_count - 2; k >= 0; k--)
        sum = sum * x + coefficients[k];
    return sum;
}

/* 2^k from k + UND_DOUBLE_ROUNDER: 0 for k = -1023, and infinity for k = 1024. */
UND_INLINE double und_power_of_two(double rounded)
{
    und_double_bits k = {.value = rounded};
    return (und_double_bits){.bits = k.bits << UND_DOUBLE_FRACTION}.value;
}

/* (exp(x) - 1) / x, for x within ln 2 / 2 of 0. */
UND_INLINE double und_exp_slope(double x)
{
    enum { TERM_COUNT = 11 };
    static const double series[TERM_COUNT] = {1,
                                              0.5000000000000006,
                                              0.1666666666666667,
                                              0.04166666666657314,
                                              0.008333333333326141,
                                              0.0013888888932488599,
                                              0.00019841269874800493,
                                              2.4801504346997686e-05,
                                              2.7557255425746435e-06,
                                              2.7626357241447223e-07,
                                              2.510520637395701e-08};
    return und_polynomial(x, series, TERM_COUNT);
}

/* Within two rounding errors. 0 below -708.8, infinite above 709.4, and NaN for NaN. */
UND_INLINE double und_exp(double x)
{
    const double min_x = -UND_DOUBLE_BIAS * UND_LN2;
    const double max_x = DBL_MAX_EXP * UND_LN2;
    x = x < min_x ? min_x : x;
    x = x > max_x ? max_x : x;
    double rounded = x * UND_LOG2_E + UND_DOUBLE_ROUNDER;
    double k = rounded - UND_DOUBLE_ROUNDER;
    double reduced = x - k * UND_LN2_HEAD - k * UND_LN2_TAIL;
    return (und_exp_slope(reduced) * reduced + 1) * und_power_of_two(rounded);
}

/* exp(x) - 1 without the cancellation near 0, given exp(x). */
UND_INLINE double und_expm1_given(double x, double exp_x)
{
    double near_zero = x * und_exp_slope(x);
    return fabs(x) < UND_LN2 / 2 ? near_zero : exp_x - 1;
}

/* Within two rounding errors. 0 below -87.7, infinite above 88.3, and NaN for NaN. */
UND_INLINE float und_expf(float x)
{
    enum { TERM_COUNT = 7 };
    static const float series[TERM_COUNT] = {
        1, 1, 0.5F, 0.166665053F, 0.041666465F, 0.00836914849F, 0.0013933641F};
    const float min_x = (float)(-UND_FLOAT_BIAS * UND_LN2);
    const float max_x = (float)(FLT_MAX_EXP * UND_LN2);
    x = x < min_x ? min_x : x;
    x = x > max_x ? max_x : x;
    und_float_bits rounded = {.value = x * (float)UND_LOG2_E + UND_FLOAT_ROUNDER};
    float k = rounded.value - UND_FLOAT_ROUNDER;
    float reduced = x - k * (float)UND_LN2_HEAD - k * (float)UND_LN2_TAIL;
    und_float_bits power = {.bits = rounded.bits << UND_FLOAT_FRACTION};
    return und_polynomialf(reduced, series, TERM_COUNT) * power.value;
}

/* Within three rounding errors, with libm's results for 0, infinity and negative numbers. */
UND_INLINE double und_log(double x)
{
    enum { TERM_COUNT = 7 };
    static const double series[TERM_COUNT] = {
        0.666666666666667,   0.39999999999899505, 0.28571428625975487, 0.2222221113479508,
        0.18182889125261723, 0.15331721600556042, 0.14616449685043406};
    const und_double_bits one = {.value = 1};
    const und_double_bits sqrt_half = {.value = 0.7071067811865476};
    const und_double_bits two_pow_52 = {.value = 1 / DBL_EPSILON}; /* 2^52, whose ulp is 1 */

    /* x = 2^k m with m near 1; then log m = 2 artanh s. */
    und_double_bits normal = {.value = x < DBL_MIN ? x * two_pow_52.value : x};
    uint64_t biased_exponent = (normal.bits + one.bits - sqrt_half.bits) >> UND_DOUBLE_FRACTION;
    und_double_bits m = {.bits = normal.bits + one.bits - (biased_exponent << UND_DOUBLE_FRACTION)};
    double k = (und_double_bits){.bits = two_pow_52.bits | biased_exponent}.value -
               two_pow_52.value -
               (x < DBL_MIN ? UND_DOUBLE_BIAS + UND_DOUBLE_FRACTION : UND_DOUBLE_BIAS);
    double s = (m.value - 1) / (m.value + 1);
    double result = k * UND_LN2 + s * (2 + s * s * und_polynomial(s * s, series, TERM_COUNT));

    result = x <= DBL_MAX ? result : x;
    result = x == 0 ? -INFINITY : result;
    return x < 0 ? NAN : result;
}

/* The same in single precision. */
UND_INLINE float und_logf(float x)
{
    enum { TERM_COUNT = 3 };
    static const float series[TERM_COUNT] = {0.66666685F, 0.399887806F, 0.295799494F};
    const und_float_bits one = {.value = 1};
    const und_float_bits sqrt_half = {.value = 0.70710678F};

    und_float_bits normal = {.value = x < FLT_MIN ? x / FLT_EPSILON : x};
    uint32_t biased_exponent = (normal.bits + one.bits - sqrt_half.bits) >> UND_FLOAT_FRACTION;
    und_float_bits m = {.bits = normal.bits + one.bits - (biased_exponent << UND_FLOAT_FRACTION)};
    float k = (float)(int32_t)biased_exponent -
              (x < FLT_MIN ? (float)(UND_FLOAT_BIAS + UND_FLOAT_FRACTION) : (float)UND_FLOAT_BIAS);
    float s = (m.value - 1) / (m.value + 1);
    float result =
        k * (float)UND_LN2 + s * (2 + s * s * und_polynomialf(s * s, series, TERM_COUNT));

    result = x <= FLT_MAX ? result : x;
    result = x == 0 ? -INFINITY : result;
    return x < 0 ? NAN : result;
}

#endif
