/* Decoupled annealing posterior sampling (Zhang et al. 2024). Each step solves the ODE to an
 * estimate of the clean data, samples x_0 from N(estimate, level^2) times r, and noises x_0 to the
 * next level. */
#include "lib/guidance/guidance.h"

#include <math.h>

enum { DEFAULT_ODE_STEP_COUNT = 5, METROPOLIS_STEP_COUNT = 64, PROPOSAL_SCALE_COUNT = 8 };

/* Solves dy/dlevel = noise prediction for y = x / alpha, by Heun's method with the slope of each
 * predicted state reused for the next step. The last step extrapolates the slope. */
static void solve_ode(const und_guidance_context *self, und_step *step, double *y)
{
    const und_process *process = step->dynamics->process;
    const size_t size = step->size, count = self->guidance.iterations;
    double *slope = und_scratch(step->tile, step->rows), *x = und_scratch(step->tile, step->rows);
    double *previous_slope = und_scratch(step->tile, step->rows);
    double level = und_noise_level(step->from), last_length = 0;
    const double initial_level = level;
    und_scale(size, 1 / step->from->alpha, step->x, y);
    und_predict(step, UND_NOISE, step->from, step->x, slope);
    for (size_t i = 1; i < count; i++) {
        const double target_level = initial_level * pow(1 - (double)i / (double)count, 2);
        const und_instant at =
            und_process_at(process, und_process_time_at_level(process, target_level));
        const double length = und_noise_level(&at) - level;
        if (!(length < 0 && at.sigma > 0)) /* a chain has no step between these levels */
            continue;
        und_scale(size, 1, slope, previous_slope);
        und_combine2(size, at.alpha, y, at.alpha * length, slope, x);
        und_predict(step, UND_NOISE, &at, x, slope);
        und_combine3(size, 1, y, length / 2, previous_slope, length / 2, slope, y);
        level += length;
        last_length = length;
    }
    const double ratio = last_length < 0 ? fmin(-level / last_length, 1) / 2 : 0;
    und_combine3(size, 1, y, -level * (1 + ratio), slope, level * ratio,
                 last_length < 0 ? previous_slope : slope, y);
}

/* Preconditioned Crank-Nicolson steps of several sizes, starting from x = center. */
static void run_metropolis(const und_evidence *evidence, und_step *step, double level, double *x)
{
    const und_tile *tile = step->tile;
    const size_t width = tile->width;
    const double *observed = und_guidance_get_row(step, UND_OBSERVATION_ROW);
    const double *center = und_copy(tile->scratch, x, step->size, sizeof *x);
    double *proposal = und_scratch(tile, tile->dim), *gradient = und_scratch(tile, tile->dim);
    double *log_r = und_scratch(tile, 1), *proposed_log_r = und_scratch(tile, 1);
    double *u = und_scratch(tile, 1);
    evidence->weigh(evidence->self, tile, observed, 0, x, log_r, gradient);
    const und_mark mark = und_arena_mark(tile->scratch);
    for (uint32_t i = 0; i < METROPOLIS_STEP_COUNT; i++) {
        und_noise noise = tile->noise;
        noise.key = und_noise_key_fork(noise.key, "metropolis", i);
        und_normals(&noise, UND_DRAW_GUIDE, tile->dim, width, proposal);
        und_uniforms(&noise, UND_DRAW_GUIDE + 1, 1, width, u);
        const double size = ldexp(1, -(int)(i % PROPOSAL_SCALE_COUNT));
        const double retention = sqrt(1 - size * size);
        und_combine3(step->size, retention, x, 1 - retention, center, size * level, proposal,
                     proposal);
        evidence->weigh(evidence->self, tile, observed, 0, proposal, proposed_log_r, gradient);
        for (size_t lane = 0; lane < width; lane++) {
            if (!(log(u[lane]) < proposed_log_r[lane] - log_r[lane]))
                continue;
            log_r[lane] = proposed_log_r[lane];
            for (size_t k = lane; k < step->size; k += width)
                x[k] = proposal[k];
        }
        und_arena_rewind(tile->scratch, mark);
    }
}

static void advance_annealing(const void *context, und_step *step)
{
    const und_guidance_context *self = context;
    const und_evidence *evidence = &self->evidence;
    const und_tile *tile = step->tile;
    const double level = und_noise_level(step->from);
    double *clean = und_scratch(tile, tile->dim), *noise = und_scratch(tile, tile->dim);
    solve_ode(self, step, clean);
    if (evidence->multiply) {
        und_normals(&tile->noise, UND_DRAW_GUIDE + 1, tile->dim, tile->width, noise);
        und_combine2(step->size, 1, clean, level, noise, clean);
        und_fill(step->size, level * level, noise);
        evidence->multiply(evidence->self, tile, und_guidance_get_row(step, UND_OBSERVATION_ROW), 1,
                           noise, clean);
    } else {
        run_metropolis(evidence, step, level, clean);
    }
    und_increment(step, noise);
    und_combine2(step->size, step->to->alpha, clean, step->to->sigma, noise, step->x);
}

static bool configure_daps(und_guidance_context *self, const und_setup *setup, und_guide *guide)
{
    if (!self->guidance.iterations || self->guidance.iterations == UND_UNSET)
        self->guidance.iterations = DEFAULT_ODE_STEP_COUNT;
    /* The noise level must be finite, and the grid must reach negligible levels. */
    und_model *model = und_copy(setup->arena, self->model, 1, sizeof *model);
    model->needs_signal = true;
    model->smallest_scale = 0;
    guide->model = model;
    return true;
}

const und_guidance_method und_daps_method = {.configure = configure_daps,
                                             .begin = und_guidance_observe,
                                             .advance = advance_annealing,
                                             .needs_denoiser = true};
