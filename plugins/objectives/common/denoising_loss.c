#include "objectives/common/denoising_loss.h"

/* Much finer than any network's time resolution. */
enum { CONTINUOUS_TIME_COUNT = 2048 };

/* Sets the tile's times, and returns the loss weights [2][width]. */
static const double *select_times(const denoising_loss *self, const und_batch *batch)
{
    und_tile *tile = batch->tile;
    und_instant *at = und_take(tile->scratch, tile->width, sizeof *at);
    double *weights = und_scratch(tile, 2);
    for (size_t lane = 0; lane < tile->width; lane++) {
        const training_time *time =
            &self->times[(size_t)(batch->time_fraction[lane] * self->count)];
        at[lane] = time->at;
        weights[lane] = time->weight;
        weights[tile->width + lane] = time->relative_weight;
    }
    und_tile_set_times(tile, at);
    return weights;
}

/* Fills batch->loss, and overwrites denoised[dim][width] with the gradient of the loss with respect
 * to it. */
UND_VECTORISED static void compute_squared_error(const und_batch *batch, const double *weights,
                                                 double *denoised)
{
    const und_network *network = batch->network;
    const size_t width = batch->tile->width;
    und_fill(width, 0, batch->loss);
    for (size_t row = 0; row < network->dim; row++) {
        const double precision = 1 / (network->std[row] * network->std[row]);
#pragma omp simd
        for (size_t lane = 0; lane < width; lane++) {
            size_t i = row * width + lane;
            double weight = weights[lane] + weights[width + lane] * precision;
            double error = denoised[i] - batch->clean[i];
            batch->loss[lane] += weight * error * error;
            denoised[i] = 2 * weight * error;
        }
    }
}

static void compute_denoising_loss(const void *context, const und_batch *batch)
{
    const denoising_loss *self = context;
    const und_tile *tile = batch->tile;
    const double *weights = select_times(self, batch);
    double *x = und_scratch(tile, tile->dim);
    und_process_sample_marginal(batch->network->process, tile, batch->clean,
                                und_batch_draw_normals(batch, UND_DRAW_OBJECTIVE), x);
    const und_denoiser_pass pass = und_batch_predict(batch, x, (und_blend){.clean = 1});
    compute_squared_error(batch, weights, pass.prediction);
    und_batch_backpropagate(batch, &pass, pass.prediction);
}

denoising_loss *create_denoising_loss(const und_setup *setup, und_objective *objective)
{
    const und_process *process = setup->process;
    const bool is_chain = und_is_chain(process);
    denoising_loss *self = und_alloc(setup->arena, 1, sizeof *self);
    self->count = is_chain ? process->steps : CONTINUOUS_TIME_COUNT;
    self->times = und_alloc(setup->arena, self->count, sizeof *self->times);
    for (size_t i = 0; i < self->count; i++)
        self->times[i].at =
            und_process_at(process, is_chain ? i + 1.0 : process->t_max * (i + 0.5) / self->count);
    objective->self = self;
    objective->compute_loss = compute_denoising_loss;
    return self;
}
