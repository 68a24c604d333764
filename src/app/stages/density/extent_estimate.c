/* The output lattice is fixed before the equation is solved, so a pilot run estimates its extent.
 * Each particle tracks a local squared length scale, which the drift contracts and the noise
 * expands. */
#include "app/stages/density/density.h"

#include <undiffuse/vector_math.h>

enum { PARTICLE_COUNT = 2048, MIN_STEPS = 256, MAX_STEPS = 1 << 15 };

/* The particles span 3.5 standard deviations of a Gaussian; this margin extends the box to 6.3. */
static constexpr double margin_fraction = 0.4;
/* Euler's method is accurate enough while a step changes volumes by at most this fraction. */
static constexpr double max_contraction = 0.2;

static bool extend_outline(const und_tile *tile, const double *x, const double *squared_scales,
                           und_outline *outline)
{
    double mean_precision = 0;
    for (size_t lane = 0; lane < PARTICLE_COUNT; lane++)
        mean_precision += 1 / (PARTICLE_COUNT * squared_scales[lane]);
    und_outline sample_outline = {.dim = tile->dim};
    for (size_t axis = 0; axis < tile->dim; axis++) {
        const double *row = x + axis * PARTICLE_COUNT;
        und_span span = {row[0], row[0]};
        double sum = 0;
        double sum_of_squares = 0;
        for (size_t lane = 0; lane < PARTICLE_COUNT; lane++) {
            span = (und_span){fmin(span.lower, row[lane]), fmax(span.upper, row[lane])};
            sum += row[lane] - row[0];
            sum_of_squares += (row[lane] - row[0]) * (row[lane] - row[0]);
        }
        if (!isfinite(sum_of_squares))
            return false;
        double margin = margin_fraction * und_span_length(span);
        sample_outline.box[axis] = (und_span){span.lower - margin, span.upper + margin};
        sample_outline.detail[axis] = sqrt(fmin(
            1 / mean_precision, (sum_of_squares - sum * sum / PARTICLE_COUNT) / PARTICLE_COUNT));
    }
    und_outline_include(outline, &sample_outline);
    return true;
}

/* Takes one Euler-Maruyama step from t, at most to end_time, and returns the new time. */
UND_VECTORISED static double step_particles(const und_process *process, und_tile *tile, double t,
                                            double end_time, double *x, double *squared_scales)
{
    und_mark mark = und_arena_mark(tile->scratch);
    double *f = und_scratch(tile, tile->dim);
    const size_t source_count = und_count_noise_sources(process, tile->dim);
    double *z = und_scratch(tile, source_count);
    double *divergence = und_scratch(tile, 1);
    und_instant at = und_process_at(process, t);
    und_tile_set_time(tile, &at);
    process->drift(process->self, tile, x, f, divergence);
    double h = fmax(max_contraction / und_largest_magnitude(PARTICLE_COUNT, divergence),
                    process->t_max / MAX_STEPS);
    double next_time = fmin(t + fmin(h, process->t_max / MIN_STEPS),
                            und_find_next_break_point(process->break_points, t, end_time));
    tile->noise.step++;
    und_normals(&tile->noise, UND_DRAW_BROWNIAN, source_count, PARTICLE_COUNT, z);
    if (und_has_diffusion_matrix(process)) {
        und_add_diffusion_product(process, tile, und_process_evaluate_diffusion(process, tile, x),
                                  sqrt(next_time - t), z, x);
        und_combine2(tile->dim * PARTICLE_COUNT, 1, x, next_time - t, f, x);
    } else {
        und_combine3(tile->dim * PARTICLE_COUNT, 1, x, next_time - t, f,
                     sqrt(at.g_squared * (next_time - t)), z, x);
    }
    for (size_t lane = 0; lane < PARTICLE_COUNT; lane++)
        squared_scales[lane] =
            squared_scales[lane] * und_exp(2 * (next_time - t) * divergence[lane] / tile->dim) +
            at.g_squared * (next_time - t);
    und_arena_rewind(tile->scratch, mark);
    return next_time;
}

bool und_density_estimate_outline(und_array times, double min_length_scale, const und_setup *setup,
                                  und_outline *outline)
{
    const und_data *data = setup->data;
    und_tile tile =
        und_tile_new(setup->arena, data->dim, PARTICLE_COUNT, und_noise_key_for(0, "pilot"));
    double *x = und_scratch(&tile, data->dim);
    if (data->draw || data->read)
        und_data_draw(data, &tile, x);
    else /* a dry run: the stage that supplies the rows has not run yet */
        und_normals(&tile.noise, UND_DRAW_DATA, data->dim, PARTICLE_COUNT, x);

    double *squared_scales = und_scratch(&tile, 1);
    und_fill(PARTICLE_COUNT, min_length_scale * min_length_scale, squared_scales);
    bool is_descending = times.values[0] > times.values[times.count - 1];
    double t = 0;
    for (size_t i = 0; i < times.count; i++) {
        double end_time = times.values[is_descending ? times.count - 1 - i : i];
        while (t < end_time)
            t = step_particles(setup->process, &tile, t, end_time, x, squared_scales);
        if (t > 0 && !extend_outline(&tile, x, squared_scales, outline))
            return und_refuse(setup, nullptr,
                              "process.drift produced a non-finite state by t = %g; correct the "
                              "drift or limit record.times to earlier times",
                              t);
    }
    return true;
}

bool und_density_solve_outline(const und_fokker_planck *solver, und_array times,
                               und_outline *outline, und_error *error)
{
    const double coarse_margin_fraction = 0.03;
    const bool is_descending = times.values[0] > times.values[times.count - 1];
    und_arena *arena = und_arena_new();
    und_fokker_planck *pilot = und_fokker_planck_new_pilot(solver, arena);
    bool ok = true;
    for (size_t i = 0; ok && i < times.count; i++) {
        const double t = times.values[is_descending ? times.count - 1 - i : i];
        und_arena *snapshot_arena = und_arena_new();
        und_snapshot snapshot;
        ok = und_fokker_planck_snapshot(pilot, t, snapshot_arena, &snapshot, error);
        for (size_t axis = 0; ok && axis < snapshot.outline.dim; axis++) {
            und_span *box = &snapshot.outline.box[axis];
            const double margin = coarse_margin_fraction * und_span_length(*box);
            *box = (und_span){box->lower - margin, box->upper + margin};
        }
        if (ok && t > 0)
            und_outline_include(outline, &snapshot.outline);
        und_arena_free(snapshot_arena);
    }
    und_arena_free(arena);
    return ok;
}
