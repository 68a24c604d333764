/* Trigonometric functions that vectorize, for angles up to und_max_vectorized_angle. */
#ifndef UND_NUMERICS_TRIGONOMETRY_H
#define UND_NUMERICS_TRIGONOMETRY_H

#include <undiffuse/vector_math.h>

/* Beyond this, an angle cannot be reduced exactly with the three parts of pi below. */
static constexpr double und_max_vectorized_angle = 1e6;

/* sin(x + shift pi) for a shift of 0 or 1/2, by Taylor's series about the nearest zero. */
UND_INLINE double und_compute_shifted_sine(double x, double shift)
{
    enum { TERM_COUNT = 10, SIGN_BIT = 63 };
    static const double series[TERM_COUNT] = {-1 / 6.0,
                                              1 / 120.0,
                                              -1 / 5040.0,
                                              1 / 362880.0,
                                              -1 / 39916800.0,
                                              1 / 6227020800.0,
                                              -1 / 1307674368000.0,
                                              1 / 355687428096000.0,
                                              -1 / 121645100408832000.0,
                                              1 / 51090942171709440000.0};
    static const double pi[] = {0x1.921fb544p1, 0x1.0b4611a6p-33, 0x1.3198a2e037073p-68};
    const double rounder = 0x1.8p52;

    und_double_bits rounded = {.value = (x * M_1_PI + shift) + rounder};
    double half_turns = rounded.value - rounder - shift;
    double r = x - half_turns * pi[0] - half_turns * pi[1] - half_turns * pi[2];
    und_double_bits sine = {.value = r + r * r * r * und_polynomial(r * r, series, TERM_COUNT)};
    sine.bits ^= rounded.bits << SIGN_BIT; /* an odd count of half turns flips the sign */
    return sine.value;
}

UND_INLINE double und_compute_tangent(double x)
{
    return und_compute_shifted_sine(x, 0) / und_compute_shifted_sine(x, 0.5);
}

#endif
