#include "app/sampler/target.h"

#include "app/sampler/exact_marginals.h"
#include "app/sampler/log_density.h"

#include <math.h>
#include <string.h>

enum { VALUES_PER_CHUNK = 1 << 13, FLOOR_DRAW_COUNT = 4 };

typedef struct sample_job {
    und_initial_distribution start;
    und_noise_key key;
    size_t count, width;
    double *values;
} sample_job;

static void draw_chunk(void *context, size_t chunk_index)
{
    const sample_job *self = context;
    const und_data *data = self->start.data;
    const size_t first = chunk_index * self->width;
    const size_t active_lane_count = und_smaller(self->count - first, self->width);
    und_arena *scratch = und_arena_new();
    und_tile tile = und_tile_new(scratch, data->dim, self->width, self->key);
    double *x = und_scratch(&tile, data->dim);
    tile.noise.particle = first;
    und_initial_distribution_draw(&self->start, &tile, x);
    und_data_to_own_units(data, self->width, x, x);
    for (size_t i = 0; i < data->dim; i++)
        memcpy(self->values + i * self->count + first, x + i * self->width,
               active_lane_count * sizeof *x);
    und_arena_free(scratch);
}

static und_initial_distribution select_source(const und_target_distribution *target,
                                              und_sample_source source)
{
    const und_setup *setup = target->setup;
    if (source == UND_SOURCE_TARGET)
        return (und_initial_distribution){
            .data = und_population(setup->data), .process = setup->process, .at = target->at};
    return (und_initial_distribution){.data = setup->data,
                                      .process = setup->process,
                                      .at.alpha = 1,
                                      .in_order = true,
                                      .held_out = source == UND_SOURCE_HELD_OUT_ROWS};
}

static und_sample draw_sample(const und_target_distribution *target, und_sample_request request)
{
    const size_t dim = target->setup->data->dim, count = request.count;
    sample_job job = {
        .start = select_source(target, request.source),
        .key = und_noise_key_fork(target->key, request.purpose, request.draw_index),
        .count = count,
        .width = (VALUES_PER_CHUNK / dim / UND_LANES + 1) * UND_LANES,
        .values = und_take(target->setup->arena, dim * count, sizeof(double)),
    };
    und_parallel_for(und_divide_up(count, job.width), draw_chunk, &job);
    return (und_sample){.dim = dim, .count = count, .stride = count, .values = job.values};
}

static double compute_variance(const und_target_distribution *target, size_t coordinate)
{
    return und_compute_exact_variance(target->setup, &target->at, coordinate);
}

static bool init_log_density(const und_target_distribution *target,
                             und_log_density_function *function)
{
    const und_setup *setup = target->setup;
    const und_initial_distribution noised_data = select_source(target, UND_SOURCE_TARGET);
    const und_data *data = noised_data.data;
    if (data->count || und_is_categorical(setup->process))
        return false;
    if (target->at.t == 0)
        return und_log_density_init_data(setup, function);
    return (data->mixture || data->log_density) &&
           und_log_density_init_prior(&noised_data, setup, function);
}

static void evaluate_density(const void *self, und_tile *tile, const double *x, double *out)
{
    und_log_density_evaluate(self, tile, x, out);
}

static bool create_density(const und_target_distribution *target, und_target_density *density)
{
    und_log_density_function *function = und_alloc(target->setup->arena, 1, sizeof *function);
    if (!init_log_density(target, function))
        return false;
    *density = (und_target_density){
        .self = function, .width = function->model.width, .evaluate = evaluate_density};
    return true;
}

und_target_distribution und_target_create(const und_setup *setup, und_instant at, und_noise_key key,
                                          size_t count)
{
    return (und_target_distribution){.setup = setup,
                                     .at = at,
                                     .key = key,
                                     .count = count,
                                     .draw_sample = draw_sample,
                                     .compute_variance = compute_variance,
                                     .create_density = create_density};
}

size_t und_metric_get_value_count(const und_metric *metric)
{
    return metric->axis.name ? metric->axis.length : 1;
}

bool und_metric_measure_floor(const und_metric *metric, const und_target_distribution *target,
                              size_t draw_index, und_estimate *out)
{
    if (metric->measure_floor)
        return metric->measure_floor(metric->self, draw_index, out);
    const und_sample_request request = {
        .count = target->count, .purpose = "floor", .draw_index = draw_index};
    return metric->measure(metric->self, draw_sample(target, request), out);
}

bool und_metric_measure_mean_floor(const und_metric *metric, const und_target_distribution *target,
                                   und_estimate *out)
{
    const size_t count = und_metric_get_value_count(metric);
    und_estimate *draws = und_alloc(target->setup->arena, FLOOR_DRAW_COUNT * count, sizeof *draws);
    for (size_t draw_index = 0; draw_index < FLOOR_DRAW_COUNT; draw_index++)
        if (!und_metric_measure_floor(metric, target, draw_index, draws + draw_index * count))
            return false;
    for (size_t i = 0; i < count; i++) {
        double sum = 0, variance_sum = 0;
        bool is_random = false;
        for (const und_estimate *draw = draws + i; draw < draws + FLOOR_DRAW_COUNT * count;
             draw += count) {
            sum += draw->value;
            variance_sum += draw->se * draw->se;
            is_random |= draw->value != draws[i].value;
        }
        /* A floor that is computed from fixed rows gains no precision from repetition. */
        out[i] = is_random
                     ? (und_estimate){sum / FLOOR_DRAW_COUNT, sqrt(variance_sum) / FLOOR_DRAW_COUNT}
                     : draws[i];
    }
    return true;
}
