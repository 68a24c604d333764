#include "app/sampler/break_points.h"

#include <math.h>

/* A feature is narrow if its break points are closer than this fraction of t_max. */
static constexpr double narrow_fraction = 1.0 / 32;

/* The distance from a break point to the nearest other one, or to an end of the process. */
static double get_nearest_gap(und_break_points points, double t_max, double t)
{
    return fmin(t - und_find_next_break_point(points, t, 0),
                und_find_next_break_point(points, t, t_max) - t);
}

/* A quartic needs several steps of a low-order method, so this splits each narrow interval, except
 * for those that contain a jump. */
static und_break_points split_narrow_intervals(const und_process *process, und_arena *arena)
{
    enum { PART_COUNT = 4 };
    const double jump_fraction = 1e-10;
    const und_break_points points = process->break_points;
    double *times = und_take(arena, PART_COUNT * (points.count + 1), sizeof *times);
    size_t count = 0;
    for (size_t i = 0; i <= points.count; i++) {
        const double from = i > 0 ? points.times[i - 1] : 0;
        const double to = i < points.count ? points.times[i] : process->t_max;
        const double fraction = (to - from) / process->t_max;
        for (size_t part = 1;
             fraction > jump_fraction && fraction < narrow_fraction && part < PART_COUNT; part++)
            times[count++] = from + (to - from) * part / PART_COUNT;
        if (i < points.count)
            times[count++] = to;
    }
    return (und_break_points){.count = count, .times = times};
}

und_time_grid und_time_grid_insert_break_points(const und_process *process, und_time_grid grid,
                                                const und_integrator *integrator, und_arena *arena)
{
    if (!process->break_points.count || integrator->exponential)
        return grid;
    const und_break_points points =
        integrator->adaptive ? process->break_points : split_narrow_intervals(process, arena);
    und_instant *instants = und_take(arena, grid.step_count + 1 + points.count, sizeof *instants);
    size_t count = 0;
    for (size_t step = 0; step < grid.step_count; step++) {
        instants[count++] = grid.instants[step];
        const double from = grid.instants[step].t;
        const double to = grid.instants[step + 1].t;
        const double max_gap = integrator->adaptive
                                   ? INFINITY
                                   : fmin(fabs(to - from), narrow_fraction * process->t_max);
        for (double t = from; (t = und_find_next_break_point(points, t, to)) != to;)
            if (get_nearest_gap(points, process->t_max, t) < max_gap)
                instants[count++] = und_process_at(process, t);
    }
    instants[count] = grid.instants[grid.step_count];
    return (und_time_grid){.step_count = count, .instants = instants};
}
