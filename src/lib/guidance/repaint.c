/* RePaint (Lugmayr et al. 2022). After a step, the measured directions are replaced by the noised
 * observation. The state is then diffused back, and the step is repeated. */
#include "lib/guidance/guidance.h"
#include "lib/guidance/linear.h"

#include <math.h>
#include <undiffuse/exponential.h>

enum { DEFAULT_RESAMPLING_COUNT = 10 };

/* A noisy observation already holds part of the state's noise. Once it holds more than all of it,
 * the direction is left to the model. */
static void replace_measured_directions(const und_guidance_context *self, const und_step *step,
                                        const und_noise *noise)
{
    const und_linear_measurement *linear = self->evidence.linear;
    const size_t width = step->tile->width;
    const double alpha = step->to->alpha, sigma = step->to->sigma;
    const double *observed = und_guidance_get_row(step, UND_OBSERVATION_ROW);
    double *targets = und_scratch(step->tile, linear->count);
    und_normals(noise, UND_DRAW_GUIDE + 1, linear->count, width, targets);
    for (size_t j = 0; j < linear->count; j++) {
        const double variance = sigma * sigma - alpha * alpha * linear->noise_variances[j];
        und_combine2(width, alpha, observed + j * width, variance >= 0 ? sqrt(variance) : NAN,
                     targets + j * width, targets + j * width);
    }
    und_linear_replace_projection(linear, step->tile, targets, step->x);
}

/* All but the last repetition, which is the integrator's. Each uses the reverse kernel with the
 * variance that is optimal for Gaussian data, since a deficit would accumulate. */
static void repeat_step(const void *context, und_step *step)
{
    const und_guidance_context *self = context;
    const und_tile *tile = step->tile;
    const size_t width = tile->width;
    const und_posterior reverse = und_exponential_posterior(step->from, step->to, 1);
    const double retention = step->from->alpha / step->to->alpha;
    const double forward_std =
        sqrt(fmax(pow(step->from->sigma, 2) - pow(retention * step->to->sigma, 2), 0));
    double *mean = und_scratch(tile, tile->dim), *z = und_scratch(tile, tile->dim);
    const und_mark mark = und_arena_mark(tile->scratch);
    for (uint32_t repetition = 1; repetition < self->guidance.resamplings; repetition++) {
        und_noise noise = tile->noise;
        noise.key = und_noise_key_fork(noise.key, "repetition", repetition);
        und_predict_blend(step, reverse.mean, step->from, step->x, mean);
        und_normals(&noise, UND_DRAW_GUIDE, tile->dim, width, z);
        for (size_t i = 0; i < tile->dim; i++) {
            const double clean_variance =
                und_variance_left(step->dynamics->data->variance[i], und_noise_level(step->from));
            und_combine2(width, 1, mean + i * width,
                         hypot(reverse.std, reverse.clean * sqrt(clean_variance)), z + i * width,
                         step->x + i * width);
        }
        replace_measured_directions(self, step, &noise);
        und_normals(&noise, UND_DRAW_GUIDE + 2, tile->dim, width, z);
        und_combine2(step->size, retention, step->x, forward_std, z, step->x);
        und_arena_rewind(tile->scratch, mark);
    }
}

static void finish_step(const void *self, und_step *step)
{
    replace_measured_directions(self, step, &step->tile->noise);
}

static bool configure_repaint(und_guidance_context *self, const und_setup *, und_guide *)
{
    if (!self->guidance.resamplings || self->guidance.resamplings == UND_UNSET)
        self->guidance.resamplings = DEFAULT_RESAMPLING_COUNT;
    return true;
}

const und_guidance_method und_repaint_method = {.configure = configure_repaint,
                                                .begin = und_guidance_observe,
                                                .prepare = repeat_step,
                                                .correct = finish_step,
                                                .needs_denoiser = true,
                                                .needs_linear_evidence = true};
