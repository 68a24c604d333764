#include "app/stages/density/density.h"

#include <math.h>
#include <string.h>

typedef struct reverse_process {
    und_process process;
    const und_process *forward;
    const und_model *model;
} reverse_process;

static void evaluate_reverse_coefficients(const void *instance, double tau, und_instant *at)
{
    const reverse_process *self = instance;
    at->g_squared = und_process_at(self->forward, self->forward->t_max - tau).g_squared;
}

static void evaluate_reverse_diffusion(const void *instance, const und_tile *tile, const double *x,
                                       und_diffusion_terms terms)
{
    const und_process *forward = ((const reverse_process *)instance)->forward;
    und_tile forward_tile = und_tile_new(tile->scratch, tile->dim, tile->width, tile->noise.key);
    und_tile_set_time(&forward_tile,
                      &(und_instant){.t = fmax(forward->t_max - tile->t[0], 0), .alpha = 1});
    forward->diffusion(forward->self, &forward_tile, x, terms);
}

/* Computes div(a) + a s, with a = G G^T. */
static void evaluate_score_term(const reverse_process *self, und_tile *tile, const und_instant *at,
                                const double *x, double *out)
{
    const und_process *forward = self->forward;
    if (!und_has_diffusion_matrix(forward)) {
        und_model_blend(self->model, tile, at, (und_blend){.score = at->g_squared},
                        (und_query){.x = x, .out = out});
        return;
    }
    double *score = und_scratch(tile, tile->dim);
    und_model_blend(self->model, tile, at, (und_blend){.score = 1},
                    (und_query){.x = x, .out = score});
    forward->diffusion(forward->self, tile, x, (und_diffusion_terms){.divergence = out});
    und_add_covariance_product(forward, tile, und_process_evaluate_diffusion(forward, tile, x), 1,
                               score, out);
}

/* Computes the reverse drift div(a) + a s - f. */
static void evaluate_chunk_drift(const reverse_process *self, und_tile *tile, const und_instant *at,
                                 const double *x, double *out)
{
    const und_process *forward = self->forward;
    evaluate_score_term(self, tile, at, x, out);
    double *f = und_scratch(tile, tile->dim);
    if (und_is_nonlinear_sde(forward))
        forward->drift(forward->self, tile, x, f, nullptr);
    else
        und_scale(tile->dim * tile->width, at->alpha_rate / at->alpha, x, f);
    und_combine2(tile->dim * tile->width, 1, out, -1, f, out);
}

/* All lanes of `tile` must share one time. Evaluates them in chunks of the model's tile width. */
static void evaluate_reverse_drift(const void *instance, const und_tile *tile, const double *x,
                                   double *f, double *)
{
    const reverse_process *self = instance;
    und_instant at = und_process_at(self->forward, fmax(self->forward->t_max - tile->t[0], 0));
    size_t width = self->model->width ? self->model->width : tile->width;
    und_tile chunk = und_tile_new(tile->scratch, tile->dim, width, tile->noise.key);
    double *chunk_x = und_alloc(tile->scratch, tile->dim * width, sizeof *chunk_x);
    double *chunk_f = und_scratch(&chunk, tile->dim);
    for (size_t first_lane = 0; first_lane < tile->width; first_lane += width) {
        size_t bytes = und_smaller(tile->width - first_lane, width) * sizeof *x;
        for (size_t axis = 0; axis < tile->dim; axis++)
            memcpy(chunk_x + axis * width, x + axis * tile->width + first_lane, bytes);
        evaluate_chunk_drift(self, &chunk, &at, chunk_x, chunk_f);
        for (size_t axis = 0; axis < tile->dim; axis++)
            memcpy(f + axis * tile->width + first_lane, chunk_f + axis * width, bytes);
    }
}

const und_process *und_reverse_process_create(const und_setup *setup)
{
    reverse_process *self = und_alloc(setup->arena, 1, sizeof *self);
    const und_process *forward = setup->process;
    const size_t count = forward->break_points.count;
    double *break_times = und_take(setup->arena, count, sizeof *break_times);
    for (size_t i = 0; i < count; i++)
        break_times[i] = forward->t_max - forward->break_points.times[count - 1 - i];
    *self = (reverse_process){
        .process = {.self = self,
                    .properties = {.state_space = UND_REAL_STATE,
                                   .noise_type = und_process_get_properties(forward).noise_type},
                    .t_max = forward->t_max,
                    .at = evaluate_reverse_coefficients,
                    .drift = evaluate_reverse_drift,
                    .break_points = {.count = count, .times = break_times},
                    .has_state_jumps = forward->has_state_jumps,
                    .diffusion = evaluate_reverse_diffusion,
                    .noise_count = forward->noise_count,
                    .noise_dependence = forward->noise_dependence,
                    .steady_diffusion = forward->steady_diffusion},
        .forward = forward,
        .model = setup->model};
    return &self->process;
}
