#include "app/stages/simulate/level_noise.h"

#include "app/stages/simulate/lane_algebra.h"
#include "lib/diffusion/diffusion_matrix.h"

#include <math.h>

/* Returns G^T gradient, as [sources][width]. */
static const double *project_on_sources(const und_process *process, const und_tile *tile,
                                        const double *x, const double *gradient)
{
    if (!und_has_diffusion_matrix(process))
        return gradient;
    const double *g = und_process_evaluate_diffusion(process, tile, x);
    double *projection = und_scratch(tile, und_count_noise_sources(process, tile->dim));
    und_multiply_transposed_diffusion(process, tile, g, gradient, projection);
    return projection;
}

UND_VECTORISED static void invert_variances(size_t width, double *values)
{
#pragma omp simd
    for (size_t lane = 0; lane < width; lane++)
        values[lane] = 1 / (values[lane] > 0 ? values[lane] : 0);
}

void und_compute_level_precision(const und_process *process, const und_tile *tile, const double *x,
                                 const double *gradient, double *precision)
{
    const double *projection = project_on_sources(process, tile, x, gradient);
    und_compute_lane_dots(und_count_noise_sources(process, tile->dim), tile->width, projection,
                          projection, precision);
    invert_variances(tile->width, precision);
}

UND_VECTORISED static void normalize_offsets(size_t width, const double *squared_norms,
                                             double *offsets)
{
#pragma omp simd
    for (size_t lane = 0; lane < width; lane++) {
        const double offset = offsets[lane] / sqrt(squared_norms[lane]);
        offsets[lane] = fabs(offset) < INFINITY ? offset : 0;
    }
}

const double *und_compute_level_bridge_offsets(const und_sampler *sampler, und_tile *tile,
                                               const double *x, size_t index)
{
    const und_process *process = sampler->dynamics.process;
    const size_t width = tile->width, refinement = sampler->dynamics.refinement;
    const size_t source_count = und_count_noise_sources(process, tile->dim);
    const und_instant *fine = sampler->dynamics.fine_grid + index * refinement;
    const double h = fine[refinement].t - fine[0].t;
    und_tile_set_time(tile, fine);
    const double *direction = project_on_sources(
        process, tile, x, und_stop_condition_evaluate(sampler->stop, tile, x) + width);
    double *squared_norms = und_scratch(tile, 1), *path = und_scratch(tile, refinement);
    und_compute_lane_dots(source_count, width, direction, direction, squared_norms);

    const und_dynamics fine_dynamics = {.process = process};
    for (size_t k = 0; k < refinement; k++) {
        const und_mark mark = und_arena_mark(tile->scratch);
        const und_step step = {
            .dynamics = &fine_dynamics, .tile = tile, .index = index * refinement + k};
        double *value = path + k * width;
        und_compute_lane_dots(source_count, width, direction, und_draw_source_increments(&step),
                              value);
        und_scale(width, sqrt((fine[k + 1].t - fine[k].t) / h), value, value);
        if (k > 0)
            und_combine2(width, 1, value, 1, value - width, value);
        und_arena_rewind(tile->scratch, mark);
    }
    for (size_t k = 0; k < refinement; k++) {
        und_combine2(width, 1, path + k * width, -(fine[k + 1].t - fine[0].t) / h,
                     path + (refinement - 1) * width, path + k * width);
        normalize_offsets(width, squared_norms, path + k * width);
    }
    return path;
}
