/* The pseudo-Huber loss of the denoiser (Song and Dhariwal 2024), at uniform times: the sum over
 * the coordinates of sqrt(e^2 + scale^2) - scale, where e = D(alpha x + sigma z) - x. It is
 * quadratic for errors below `scale` and linear above, so outliers have less influence. */
#include <undiffuse/objective.h>
#include <undiffuse/plugin.h>

#include <math.h>

typedef struct huber_objective {
    double scale;
} huber_objective;

static void compute_loss(const void *context, const und_batch *batch)
{
    const huber_objective *self = context;
    const und_process *process = batch->network->process;
    und_tile *tile = batch->tile;
    und_instant *at = und_take(tile->scratch, tile->width, sizeof *at);
    for (size_t lane = 0; lane < tile->width; lane++)
        at[lane] = und_process_at(process, batch->time_fraction[lane] * process->t_max);
    und_tile_set_times(tile, at);

    double *x = und_scratch(tile, tile->dim);
    const double *z = und_batch_draw_normals(batch, UND_DRAW_OBJECTIVE);
    und_process_sample_marginal(process, tile, batch->clean, z, x);
    const und_denoiser_pass pass = und_batch_predict(batch, x, (und_blend){.clean = 1});

    double *gradient = und_scratch(tile, tile->dim);
    und_fill(tile->width, 0, batch->loss);
    for (size_t row = 0; row < tile->dim; row++)
        for (size_t lane = 0; lane < tile->width; lane++) {
            const size_t i = row * tile->width + lane;
            double error = pass.prediction[i] - batch->clean[i];
            double smoothed_norm = hypot(error, self->scale);
            batch->loss[lane] += smoothed_norm - self->scale;
            gradient[i] = error / smoothed_norm;
        }
    und_batch_backpropagate(batch, &pass, gradient);
}

static bool create_objective(void *, const und_setup *setup, und_objective *objective)
{
    if (!und_is_linear_sde(setup->process))
        return und_refuse(setup, nullptr, "this objective needs a linear process, such as vp");
    objective->output_kind = UND_DENOISER_OUTPUT;
    objective->compute_loss = compute_loss;
    objective->long_name = "pseudo-Huber loss";
    return true;
}

static const und_param params[] = {
    {.key = "scale",
     .type = UND_REAL,
     .offset = offsetof(huber_objective, scale),
     .fallback = "1",
     .bounds = UND_POSITIVE,
     .help = "the error at which the loss turns from quadratic to linear, in normalized units"},
    {},
};

const und_plugin undiffuse_plugin = {
    .abi_version = UND_ABI_VERSION,
    .kind = UND_OBJECTIVE,
    .name = "template",
    .summary = "the pseudo-Huber loss of the denoiser",
    .params = params,
    .size = sizeof(huber_objective),
    .create.objective = create_objective,
};
