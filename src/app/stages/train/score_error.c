#include "app/stages/train/score_error.h"

#include "app/executor/ensemble.h"
#include "app/sampler/defaults.h"
#include "lib/nn/parameterizations/denoiser.h"

#include <math.h>

enum { MAX_TIMES = 16, TILE_COUNT = 16 };

typedef struct score_error_context {
    const und_score_error *plan;
    const und_setup *setup;
} score_error_context;

/* Spaces the times uniformly in log noise level over the training range. */
static void choose_times(und_score_error *self, und_stage *stage)
{
    const und_process *process = stage->setup.process;
    const und_network_settings *settings = stage->setup.model->network->settings;
    und_instant *at = und_alloc(stage->setup.arena, MAX_TIMES, sizeof *at);
    double *times = und_alloc(stage->setup.arena, MAX_TIMES, sizeof *times);
    for (size_t i = 0; i < MAX_TIMES; i++) {
        double level = settings->min_level *
                       pow(settings->max_level / settings->min_level, i / (MAX_TIMES - 1.0));
        double t = 1;
        if (!und_is_chain(process))
            t = und_process_time_at_level(process, level);
        while (und_is_chain(process) && t < process->t_max) {
            und_instant step = und_process_at(process, t);
            if (und_noise_level(&step) >= level)
                break;
            t++;
        }
        if (self->time_count == 0 || t > times[self->time_count - 1]) {
            at[self->time_count] = und_process_at(process, t);
            times[self->time_count++] = t;
        }
    }
    self->at = at;
    und_add_axis(stage->outputs, (und_axis){.name = "time",
                                            .units = UND_TIME_UNITS,
                                            .long_name = "forward time",
                                            .length = self->time_count,
                                            .values = times});
}

static und_estimate_outputs add_time_series(und_stage *stage, const char *name,
                                            const char *long_name)
{
    und_output output = {
        .name = name, .units = "1/" UND_DATA_UNITS "^2", .long_name = long_name, .axes = {"time"}};
    return und_add_estimate(stage->outputs, output, false);
}

bool und_score_error_plan(und_score_error *self, und_stage *stage, const und_node **reference)
{
    const und_setup *setup = &stage->setup;
    const und_network *network = setup->model->network;
    if (!und_network_has_denoiser_output(network))
        return !*reference ||
               und_refuse(
                   setup, "reference",
                   "reference is set, but model '%s' has no score to compare; remove `reference`",
                   und_node_type(stage->model_spec));
    if (!*reference && !setup->data->mixture)
        return true;
    if (!*reference)
        *reference = und_choose_exact_model(setup);
    if (!und_make(setup, UND_MODEL, reference, &self->reference_model))
        return false;
    if (!self->reference_model.evaluate || self->reference_model.untrained)
        return und_refuse(setup, "reference",
                          "reference '%s' has no score or is untrained; use a model that provides "
                          "a score, such as `exact`",
                          und_node_type(*reference));
    choose_times(self, stage);
    self->error =
        add_time_series(stage, "score_error", "mean squared distance from the reference score");
    self->norm = add_time_series(stage, "score_norm", "mean squared norm of the reference score");
    return true;
}

static const double *evaluate_score(const und_model *model, und_tile *tile, const und_instant *at,
                                    const double *x)
{
    und_query query = {.x = x, .out = und_scratch(tile, tile->dim)};
    und_model_blend(model, tile, at, und_blend_of(UND_SCORE, at), query);
    return query.out;
}

static bool accumulate_score_error(const void *context, und_tile_context *tile_context,
                                   size_t index)
{
    const score_error_context *self = context;
    const und_data *data = self->setup->data;
    const und_instant *at = &self->plan->at[index];
    und_tile *tile = &tile_context->tile;
    tile->noise.step = UINT32_MAX; /* distinct from every training iteration */
    double *x = und_scratch(tile, tile->dim);
    double *z = und_scratch(tile, tile->dim);
    (und_data_has_held_out(data) ? und_data_take_held_out : und_data_draw)(data, tile, x);
    for (size_t lane = 0; lane < tile->width; lane++)
        tile->label[lane] = UND_NO_LABEL;
    und_normals(&tile->noise, UND_DRAW_PRIOR, tile->dim, tile->width, z);
    und_combine2(tile->dim * tile->width, at->alpha, x, at->sigma, z, x);

    const double *reference_score = evaluate_score(&self->plan->reference_model, tile, at, x);
    const double *learned_score = evaluate_score(self->setup->model, tile, at, x);
    double *error = und_alloc(tile->scratch, tile->width, sizeof *error);
    double *norm = und_alloc(tile->scratch, tile->width, sizeof *norm);
    for (size_t i = 0; i < tile->dim * tile->width; i++) {
        double scale = data->scale ? data->scale[i / tile->width] : 1;
        error[i % tile->width] += pow((learned_score[i] - reference_score[i]) / scale, 2);
        norm[i % tile->width] += pow(reference_score[i] / scale, 2);
    }
    und_moments_add(&tile_context->accumulators.moments[index], error, tile->count);
    und_moments_add(&tile_context->accumulators.moments[self->plan->time_count + index], norm,
                    tile->count);
    return true;
}

bool und_score_error_run(const und_score_error *self, und_stage *stage)
{
    if (!self->time_count)
        return true;
    const und_setup *setup = &stage->setup;
    const score_error_context context = {self, setup};
    /* A model fixes its tile width only for bitwise reproducibility, which any constant width
     * gives. */
    const size_t width =
        self->reference_model.width ? self->reference_model.width : setup->model->width;
    und_ensemble ensemble = {
        .self = &context,
        .run_step = accumulate_score_error,
        .particle_count = TILE_COUNT * setup->model->width,
        .dim = setup->data->dim,
        .step_count = self->time_count,
        .width = width,
        .key = stage->key,
        .moment_count = 2 * self->time_count,
    };
    return und_ensemble_run(&ensemble, stage->execution_context, setup->arena, setup->error) &&
           und_stage_write_moments(stage, self->error, und_moments_get_mean,
                                   ensemble.totals.moments, nullptr) &&
           und_stage_write_moments(stage, self->norm, und_moments_get_mean,
                                   ensemble.totals.moments + self->time_count, nullptr);
}
