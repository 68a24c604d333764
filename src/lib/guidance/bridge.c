/* The exact conditional reverse process. Its paths are those of the forward process from a
 * posterior sample x_0, reversed. So each particle draws x_0 first, and then takes the transitions
 * q(x_s | x_t, x_0), which have no discretization error. */
#include "lib/guidance/guidance.h"

#include <undiffuse/chain.h>
#include <undiffuse/exponential.h>

static void begin_bridge(const void *context, und_step *step)
{
    const und_guidance_context *self = context;
    const und_process *process = step->dynamics->process;
    double *clean = und_guidance_get_extra_rows(self, step);
    und_guidance_observe(self, step);
    und_tile tile = *step->tile;
    tile.noise.key = und_noise_key_fork(tile.noise.key, "posterior", 0);
    self->conditional->draw(self->conditional->self, &tile,
                            und_guidance_get_row(step, UND_OBSERVATION_ROW), clean);

    double *noise = und_scratch(&tile, tile.dim);
    und_tile_set_time(&tile, step->from);
    und_process_draw_noise(process, &tile, UND_DRAW_PRIOR, noise);
    und_process_sample_marginal(process, &tile, clean, noise, step->x);
}

UND_VECTORISED static void advance_bits(und_step *step, const double *clean, double *u)
{
    const double base_rate = step->dynamics->process->base_rate;
    double alpha = step->to->alpha;
    double retention = alpha > 0 ? step->from->alpha / alpha : 0;
    const und_links links = {.keep = &retention, .alpha_before = &alpha};
    und_uniforms(&step->tile->noise, UND_DRAW_BROWNIAN, step->tile->dim, step->tile->width, u);
    for (size_t i = 0; i < step->size; i++)
        step->x[i] = u[i] < und_bit_posterior(links, 0, base_rate, clean[i], step->x[i]);
}

static void advance_bridge(const void *context, und_step *step)
{
    const double *clean = und_guidance_get_extra_rows(context, step);
    double *noise = und_scratch(step->tile, step->tile->dim);
    if (und_is_binomial_chain(step->dynamics->process)) {
        advance_bits(step, clean, noise);
        return;
    }
    const und_posterior transition = und_exponential_posterior(step->from, step->to, 1);
    und_increment(step, noise);
    und_combine3(step->size, transition.state, step->x, transition.clean, clean, transition.std,
                 noise, step->x);
}

static void finish_bridge(const void *context, und_step *step)
{
    und_scale(step->size, 1, und_guidance_get_extra_rows(context, step), step->x);
}

const und_guidance_method und_bridge_method = {.begin = begin_bridge,
                                               .advance = advance_bridge,
                                               .finish = finish_bridge,
                                               .extra_state_count = 1};
