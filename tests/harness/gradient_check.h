/* Checking single-precision gradients against finite differences. */
#ifndef TESTS_HARNESS_GRADIENT_CHECK_H
#define TESTS_HARNESS_GRADIENT_CHECK_H

#include "harness/assertions.h"

/* Returns seeded normal variates, different at each call, allocated in the test arena. */
float *generate_random_floats(size_t count, double std);

/* Checks each element of gradient[count] against central differences of `function`, which reads
 * values[count]. The gradient must not be all zero. */
void check_gradient(double (*function)(void *context), void *context, size_t count, float *values,
                    const float *gradient);

#endif
