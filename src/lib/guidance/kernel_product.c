/* The rule of Sohl-Dickstein et al. 2015: each step's Gaussian kernel N(mean, variance) is
 * multiplied by r, exactly where r is Gaussian or a delta, and otherwise by their Eq. 61, which
 * moves the mean by the variance times the gradient of log r there. It is applied to the drawn
 * state, so that it works with any integrator. */
#include "lib/guidance/guidance.h"

#include <math.h>

/* An integrator that computes its kernel's exact variance overwrites this estimate. */
static void init_kernel_variance(const void *, und_step *step)
{
    double noise_std = und_step_get_noise_std(step);
    step->kernel = und_scratch(step->tile, step->tile->dim);
    und_fill(step->tile->dim * step->tile->width, noise_std * noise_std, step->kernel);
}

UND_VECTORISED static void multiply_by_likelihood(const void *context, und_step *step)
{
    const und_guidance_context *self = context;
    const und_evidence *evidence = &self->evidence;
    const und_tile *tile = step->tile;
    const double *observed = und_guidance_get_row(step, UND_OBSERVATION_ROW);
    const double *variance = step->kernel;
    const double power = und_guidance_get_power(self, step);
    if (evidence->multiply) {
        evidence->multiply(evidence->self, tile, observed, power, variance, step->x);
        return;
    }

    const size_t size = tile->dim * tile->width;
    double *mean = und_scratch(tile, tile->dim);
    double *gradient = und_scratch(tile, tile->dim);
    und_increment(step, mean);
    for (size_t i = 0; i < size; i++)
        mean[i] = step->x[i] - sqrt(variance[i]) * mean[i];
    evidence->weigh(evidence->self, tile, observed, 0, mean, und_scratch(tile, 1), gradient);
    for (size_t i = 0; i < size; i++)
        step->x[i] += power * variance[i] * gradient[i];
}

const und_guidance_method und_kernel_product_method = {.begin = und_guidance_observe,
                                                       .prepare = init_kernel_variance,
                                                       .correct = multiply_by_likelihood};
