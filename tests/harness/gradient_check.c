#include "harness/gradient_check.h"

#include <math.h>
#include <undiffuse/layer.h>

float *generate_random_floats(size_t count, double std)
{
    static und_noise noise;
    noise.step++;
    float *values = und_alloc(get_test_arena(), count, sizeof *values);
    und_random_weights(&noise, 0, count, std, values);
    return values;
}

static double compute_central_difference(double (*function)(void *), void *context, float *value,
                                         float step)
{
    const float original = *value;
    *value = original + step;
    double forward_value = function(context);
    *value = original - step;
    double backward_value = function(context);
    *value = original;
    return (forward_value - backward_value) / (2 * step);
}

void check_gradient(double (*function)(void *context), void *context, size_t count, float *values,
                    const float *gradient)
{
    const float step = 0x1p-9F;
    double max_gradient = 0;
    double max_error = 0;
    for (size_t i = 0; i < count; i++) {
        double error =
            fabs(compute_central_difference(function, context, &values[i], step) - gradient[i]);
        max_gradient = fmax(max_gradient, fabsf(gradient[i]));
        max_error = error <= max_error ? max_error : error; /* propagates NaN */
        if (isnan(max_error))
            break;
    }
    CHECK(max_gradient > 0);
    /* A rounding error of 1e-7 divided by the step is 5e-5 of the function value, which is some
     * tens of times its derivatives. An incorrect term gives a relative error of order 1. */
    CHECK_NEAR(max_error / max_gradient, 0, 2e-3);
}
