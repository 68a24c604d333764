#include "app/stages/optimal_grid/warp.h"
#include "app/sampler/noise_scales.h"

#include "app/sampler/plan.h"

#include <math.h>

und_grid_warp und_grid_warp_create(const und_dynamics *dynamics)
{
    constexpr double min_level_divisor = 4;
    constexpr double max_level_factor = 30;
    const und_grid_options scales = und_get_default_grid_options(dynamics);
    return (und_grid_warp){.process = dynamics->process,
                           .min_level = scales.smallest_scale / min_level_divisor,
                           .max_level = max_level_factor *
                                        fmax(scales.largest_scale, scales.smallest_scale)};
}

/* Returns ln((1 + level / min_level) / (1 + level / max_level)). */
static double compute_coordinate(const und_grid_warp *warp, const und_instant *at)
{
    if (!und_has_noise_level(warp->process))
        return at->t;
    return log((at->alpha + at->sigma / warp->min_level) /
               (at->alpha + at->sigma / warp->max_level));
}

static double compute_time(const und_grid_warp *warp, double coordinate)
{
    if (!und_has_noise_level(warp->process))
        return coordinate;
    const double denominator = 1 / warp->min_level - exp(coordinate) / warp->max_level;
    return denominator > 0
               ? und_process_time_at_level(warp->process, expm1(coordinate) / denominator)
               : warp->process->t_max;
}

und_time_grid und_grid_warp_rescale_steps(const und_grid_warp *warp, und_time_grid grid,
                                          const double *log_factors, size_t knot_count,
                                          und_arena *arena)
{
    const size_t step_count = grid.step_count;
    const bool is_reverse = grid.instants[step_count].t < grid.instants[0].t;
    const und_instant *first = grid.instants + (is_reverse ? step_count : 0);
    const ptrdiff_t stride = is_reverse ? -1 : 1;
    double *times = und_alloc(arena, step_count + 1, sizeof *times);
    const double low = compute_coordinate(warp, first);
    double high = low;
    for (size_t i = 0; i < step_count; i++) {
        const double position = (double)(i * (knot_count - 1)) / (double)(step_count - 1);
        const size_t knot = und_smaller((size_t)position, knot_count - 2);
        const double log_factor =
            log_factors[knot] +
            (position - (double)knot) * (log_factors[knot + 1] - log_factors[knot]);
        const double next = compute_coordinate(warp, first + stride * (ptrdiff_t)(i + 1));
        times[i + 1] = times[i] + (next - high) * exp(log_factor);
        high = next;
    }
    for (size_t i = 1; i < step_count; i++)
        times[i] = compute_time(warp, low + (high - low) * times[i] / times[step_count]);
    times[0] = first->t;
    times[step_count] = first[stride * (ptrdiff_t)step_count].t;
    und_separate_grid_times(warp->process, times, step_count);
    return und_time_grid_create_from_list(warp->process, times, step_count + 1, is_reverse, arena);
}
