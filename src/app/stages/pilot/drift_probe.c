#include "app/stages/pilot/drift_probe.h"

#include "app/sampler/grid_refinement.h"
#include "app/sampler/path.h"

#include <math.h>
#include <string.h>
#include <undiffuse/dynamic_array.h>
#include <undiffuse/lattice.h>

enum { MAX_WIDTH = 64, PARTICLES_PER_LANE = 256, MAX_SCANNED_START_COUNT = 1 << 16 };

/* Limits on the step times the drift's rate, for its root mean square and its maximum over the
 * lanes. Explicit methods are stable up to 2, and the margin is for particles further out. */
static constexpr double max_typical_rate_step = 0.5;
static constexpr double max_extreme_rate_step = 1;
/* A variation in time is resolved if it is linear within this fraction of its magnitude. */
static constexpr double max_relative_residual = 1e-3;
/* As fractions of the span: the distance at which a singular end is left, and the shortest step. */
static constexpr double end_gap_fraction = UND_NEGLIGIBLE_STEP_FRACTION / 10;
static constexpr double min_step_fraction = end_gap_fraction / 10;

typedef struct drift_probe {
    und_sampler sampler; /* unguided, on the grid built so far */
    und_instant *instants;
    und_tile tile;
    und_arena *arena;
    double tolerance, span; /* the span is negative in reverse */
    size_t max_step_count;
    double *state;
    double *initial_x, *direction; /* [dim][width]; `direction` is the power iteration's vector */
    double *scales;                /* [dim]: the current standard deviations, with a lower bound */
    double path_scale, typical_rate, rate_integral;
    bool has_singular_end;
    und_error *error;
} drift_probe;

static const und_instant *get_current_instant(const drift_probe *self)
{
    return &self->instants[self->sampler.grid.step_count];
}

static und_step make_step(drift_probe *self, const und_dynamics *dynamics)
{
    return (und_step){.dynamics = dynamics,
                      .tile = &self->tile,
                      .rows = self->tile.dim,
                      .size = self->tile.dim * self->tile.width};
}

static double *compute_drift(drift_probe *self, const und_instant *at, const double *x)
{
    und_step step = make_step(self, &self->sampler.dynamics);
    double *drift = und_scratch(&self->tile, self->tile.dim);
    und_drift(&step, at, x, drift);
    return drift;
}

static bool is_drift_finite(drift_probe *self, double t)
{
    const und_instant at = und_process_at(self->sampler.dynamics.process, t);
    const double *drift = compute_drift(self, &at, self->state);
    for (size_t i = 0; i < self->tile.dim * self->tile.width; i++)
        if (!isfinite(drift[i]))
            return false;
    return true;
}

static void update_scales(drift_probe *self)
{
    constexpr double min_path_fraction = 1e-2;
    constexpr double min_magnitude_fraction = 1e-6;
    const size_t width = self->tile.width;
    for (size_t i = 0; i < self->tile.dim; i++) {
        const double *x = self->state + i * width;
        double sum = 0, square_sum = 0, distance_sum = 0;
        for (size_t lane = 0; lane < width; lane++) {
            const double distance = x[lane] - self->initial_x[i * width + lane];
            sum += x[lane] - x[0];
            square_sum += (x[lane] - x[0]) * (x[lane] - x[0]);
            distance_sum += distance * distance;
        }
        self->path_scale = fmax(self->path_scale, sqrt(distance_sum / (double)width));
        const double std = sqrt(fmax(square_sum - sum * sum / (double)width, 0) / (double)width);
        self->scales[i] = std > min_magnitude_fraction * self->path_scale
                              ? std
                              : fmax(min_path_fraction * self->path_scale,
                                     min_magnitude_fraction * fmax(fabs(x[0]), 1));
    }
}

/* Replaces each lane's direction by the normalized difference quotient of the drift along it, and
 * multiplies gains[width] by the norm of that quotient. */
static void iterate_direction(drift_probe *self, const double *drift, double distance,
                              double *gains)
{
    const size_t width = self->tile.width, size = self->tile.dim * width;
    double *displaced_x = und_scratch(&self->tile, self->tile.dim);
    und_combine2(size, 1, self->state, distance, self->direction, displaced_x);
    double *quotient = compute_drift(self, get_current_instant(self), displaced_x);
    und_combine2(size, 1 / distance, quotient, -1 / distance, drift, quotient);
    for (size_t lane = 0; lane < width; lane++) {
        double norm = 0;
        for (size_t i = lane; i < size; i += width)
            norm += quotient[i] * quotient[i];
        norm = isfinite(norm) ? sqrt(norm) : 0; /* the displaced state may be outside the domain */
        gains[lane] *= norm;
        for (size_t i = lane; norm > 0 && i < size; i += width)
            self->direction[i] = quotient[i] / norm;
    }
}

/* Returns the longest step that resolves the spectral radius of the drift's Jacobian. The product
 * of two power iterations is also right for a conjugate pair. The displacement is finite, so that
 * a discontinuous drift has a finite rate. */
static double compute_stable_step(drift_probe *self)
{
    constexpr double displacement_fraction = 0.1;
    const size_t width = self->tile.width;
    double scale = INFINITY;
    for (size_t i = 0; i < self->tile.dim; i++)
        scale = fmin(scale, self->scales[i]);
    const double *drift = compute_drift(self, get_current_instant(self), self->state);
    double *squared_rates = und_scratch(&self->tile, 1);
    und_fill(width, 1, squared_rates);
    iterate_direction(self, drift, displacement_fraction * scale, squared_rates);
    iterate_direction(self, drift, displacement_fraction * scale, squared_rates);
    double mean = 0;
    for (size_t lane = 0; lane < width; lane++)
        mean += squared_rates[lane] / (double)width;
    self->typical_rate = sqrt(mean);
    return fmin(max_typical_rate_step / self->typical_rate,
                max_extreme_rate_step / sqrt(und_largest_magnitude(width, squared_rates)));
}

/* Whether values[width] at the fractions[width] of a step are linear in them, up to a mean residual
 * of `max_residual`. */
static bool is_nearly_linear(size_t width, const double *fractions, const double *values,
                             double max_residual)
{
    double mean_fraction = 0, mean = 0, magnitude = 0, covariance = 0, variance = 0, residual = 0;
    for (size_t lane = 0; lane < width; lane++) {
        mean_fraction += fractions[lane] / (double)width;
        mean += values[lane] / (double)width;
        magnitude += fabs(values[lane]) / (double)width;
    }
    for (size_t lane = 0; lane < width; lane++) {
        covariance += (fractions[lane] - mean_fraction) * (values[lane] - mean);
        variance += (fractions[lane] - mean_fraction) * (fractions[lane] - mean_fraction);
    }
    const double slope = covariance / variance;
    for (size_t lane = 0; lane < width; lane++)
        residual += fabs(values[lane] - mean - slope * (fractions[lane] - mean_fraction));
    return !(residual / (double)width > fmax(max_residual, max_relative_residual * magnitude));
}

/* Samples the process at one state and at stratified random times of a step of length h. The step
 * is resolved if the quadrature error of each coefficient is within the tolerance. */
static bool is_time_dependence_resolved(drift_probe *self, double h)
{
    und_tile *tile = &self->tile;
    const size_t width = tile->width;
    const und_mark mark = und_arena_mark(tile->scratch);
    double *fractions = und_scratch(tile, 1), *t = und_scratch(tile, 1);
    double *x = und_scratch(tile, tile->dim), *drift = und_scratch(tile, tile->dim);
    double *g_squared = und_scratch(tile, 1);
    und_uniforms(&tile->noise, UND_DRAW_STAGE, 1, width, fractions);
    for (size_t lane = 0; lane < width; lane++) {
        fractions[lane] = ((double)lane + fractions[lane]) / (double)width;
        t[lane] = get_current_instant(self)->t + fractions[lane] * h;
        g_squared[lane] = und_process_at(self->sampler.dynamics.process, t[lane]).g_squared;
    }
    for (size_t i = 0; i < tile->dim; i++)
        /* NOLINTNEXTLINE(clang-analyzer-core.DivideZero): a tile has at least one lane */
        und_fill(width, self->state[i * width + self->sampler.grid.step_count % width],
                 x + i * width);
    und_dynamics dynamics = self->sampler.dynamics;
    dynamics.model = nullptr;
    dynamics.rotation = 0;
    und_step step = make_step(self, &dynamics);
    und_drift_at_times(&step, t, x, drift);

    bool is_resolved = true;
    for (size_t i = 0; is_resolved && i < tile->dim; i++) {
        const double variance =
            self->scales[i] * self->scales[i] + get_current_instant(self)->g_squared * fabs(h);
        const double rate = self->tolerance / fabs(h);
        is_resolved =
            is_nearly_linear(width, fractions, drift + i * width, rate * sqrt(variance)) &&
            is_nearly_linear(width, fractions, g_squared, rate * variance);
    }
    und_arena_rewind(tile->scratch, mark);
    return is_resolved;
}

static void append_time(drift_probe *self, double t)
{
    const size_t count = ++self->sampler.grid.step_count;
    self->instants = und_array_grow(self->arena, self->instants, count, sizeof(und_instant));
    self->instants[count] = und_process_at(self->sampler.dynamics.process, t);
    self->sampler.grid.instants = self->instants;
}

static bool step_to(drift_probe *self, double t)
{
    const double start_time = get_current_instant(self)->t;
    const size_t index = self->sampler.grid.step_count;
    if (index == self->max_step_count)
        return und_fail(self->error, UND_FAILED,
                        "the drift needs steps of %.2g near t = %g, and more than %zu steps in "
                        "total; shorten the run with t_end, or set `steps` to run it as given",
                        fabs(t - start_time), start_time, self->max_step_count);
    append_time(self, t);
    return und_path_step(&self->sampler, &self->tile, self->state, index, self->error) ||
           (und_check_callback_error(self->error) &&
            und_fail(self->error, UND_FAILED,
                     "the states become non-finite near t = %g, with steps of %.2g that resolve "
                     "the drift; correct the drift, or end the run before that time with t_end",
                     start_time, fabs(t - start_time)));
}

/* The drift beyond a stop condition's boundary does not affect the run. */
static void restart_stopped_lanes(drift_probe *self)
{
    const size_t width = self->tile.width;
    und_tile_set_time(&self->tile, get_current_instant(self));
    const double *level = und_stop_condition_evaluate(self->sampler.stop, &self->tile, self->state);
    for (size_t i = 0; i < self->tile.dim * width; i++)
        if (level[i % width] >= 0)
            self->state[i] = self->initial_x[i];
}

static bool advance_to(drift_probe *self, double end_time)
{
    const double min_length = min_step_fraction * fabs(self->span);
    /* Once the rest of the interval is resolved in time, so is each part of it. */
    bool is_resolved_in_time = false;
    double length = INFINITY;
    for (double t; (t = get_current_instant(self)->t) != end_time;) {
        const und_mark mark = und_arena_mark(self->tile.scratch);
        const double remaining = fabs(end_time - t);
        if (self->sampler.stop)
            restart_stopped_lanes(self);
        update_scales(self);
        if (!isfinite(self->path_scale))
            return und_fail(self->error, UND_FAILED,
                            "the states overflow near t = %g; correct the drift, or end the run "
                            "before that time with t_end",
                            t);
        is_resolved_in_time =
            is_resolved_in_time || is_time_dependence_resolved(self, end_time - t);
        length = fmin(fmin(is_resolved_in_time ? INFINITY : 2 * length, remaining),
                      compute_stable_step(self));
        while (!is_resolved_in_time && length > min_length &&
               !is_time_dependence_resolved(self, copysign(length, self->span)))
            length /= 2;
        const double part_count = ceil(remaining / fmax(length, min_length));
        self->rate_integral += self->typical_rate * remaining / part_count;
        if (!step_to(self, part_count > 1 ? t + (end_time - t) / part_count : end_time))
            return false;
        und_arena_rewind(self->tile.scratch, mark);
    }
    return true;
}

/* Whether the drift is non-finite at t, but finite at t + gap. */
static bool is_singular_end(drift_probe *self, double t, double gap)
{
    const bool is_singular = !is_drift_finite(self, t) && is_drift_finite(self, t + gap);
    self->has_singular_end |= is_singular;
    return is_singular;
}

static bool cross_step(drift_probe *self, const und_time_grid *grid, size_t step)
{
    const double from = grid->instants[step].t, to = grid->instants[step + 1].t;
    const double gap = end_gap_fraction * self->span;
    const bool is_first = step == 0, is_last = step + 1 == grid->step_count;
    if (und_time_grid_is_step_negligible(grid, step)) {
        append_time(self, to);
        return true;
    }
    if (is_first && is_singular_end(self, from, gap))
        append_time(self, from + gap);
    if (!is_last || !is_singular_end(self, to, -gap))
        return advance_to(self, to);
    if (!advance_to(self, to - gap))
        return false;
    append_time(self, to);
    return true;
}

/* The rare initial states of a large ensemble are where a superlinear drift is stiffest, so lane 0
 * gets the one with the largest drift among about as many as the run draws. */
static void select_extreme_start(drift_probe *self)
{
    const und_sampler *sampler = &self->sampler;
    und_tile tile = self->tile;
    const size_t width = tile.width;
    const size_t count = sampler->presampler || sampler->dynamics.model
                             ? 0
                             : und_smaller(sampler->particle_count, MAX_SCANNED_START_COUNT);
    const und_instant at = und_step_instant(
        &(und_step){.dynamics = &sampler->dynamics,
                    .from = sampler->grid.instants,
                    .h = sampler->grid.instants[1].t - sampler->grid.instants[0].t},
        0.5);
    double max_norm = 0;
    for (tile.noise.particle = 0; tile.noise.particle < count; tile.noise.particle += width) {
        const und_mark mark = und_arena_mark(tile.scratch);
        double *x = und_scratch(&tile, tile.dim);
        und_path_draw_start(sampler, &tile, x);
        const double *drift = compute_drift(self, &at, x);
        for (size_t lane = 0; lane < width; lane++) {
            double norm = 0;
            for (size_t i = lane; i < tile.dim * width; i += width)
                norm += drift[i] * drift[i];
            if (!(norm > max_norm))
                continue;
            max_norm = norm;
            for (size_t i = 0; i < tile.dim; i++)
                self->state[i * width] = x[i * width + lane];
        }
        und_arena_rewind(tile.scratch, mark);
    }
}

static void begin_probe(drift_probe *self, const und_setup *setup, und_noise_key key)
{
    und_sampler *sampler = &self->sampler;
    const size_t dim = sampler->dynamics.data->dim;
    const size_t vector_count = sampler->particle_count / PARTICLES_PER_LANE / UND_LANES;
    const size_t width = sampler->width
                             ? sampler->width
                             : und_smaller(und_larger(vector_count, 1) * UND_LANES, MAX_WIDTH);
    if (sampler->guide.model)
        sampler->dynamics.model = setup->model;
    sampler->guide = (und_guide){};
    sampler->dynamics.tracks_density = false;
    sampler->dynamics.probes = 0;
    sampler->rows = dim;
    sampler->state_rows = und_path_count_state_rows(sampler);

    self->tile = und_tile_new(und_arena_within(self->arena), dim, width, key);
    self->state = und_alloc(self->arena, sampler->state_rows * width, sizeof(double));
    und_path_draw_start(sampler, &self->tile, self->state);
    select_extreme_start(self);
    und_path_begin(sampler, &self->tile, self->state);
    self->initial_x = und_copy(self->arena, self->state, dim * width, sizeof(double));
    self->scales = und_alloc(self->arena, dim, sizeof(double));
    self->direction = und_take(self->arena, dim * width, sizeof(double));
    und_uniforms(&self->tile.noise, UND_DRAW_STAGE + 1, dim, width, self->direction);
    for (size_t lane = 0; lane < width; lane++) {
        double norm = 0;
        for (size_t i = lane; i < dim * width; i += width)
            norm = hypot(norm, self->direction[i] -= 0.5);
        for (size_t i = lane; i < dim * width; i += width)
            self->direction[i] /= norm;
    }
    self->instants = und_copy(self->arena, sampler->grid.instants, 1, sizeof(und_instant));
    sampler->grid = (und_time_grid){.instants = self->instants};
}

bool und_probe_drift(const und_sampler *sampler, double tolerance, size_t max_step_count,
                     und_noise_key key, const und_setup *setup, und_drift_probe_result *result)
{
    const und_time_grid *grid = &sampler->grid;
    drift_probe self = {.sampler = *sampler,
                        .arena = und_arena_new(),
                        .tolerance = tolerance,
                        .span = grid->instants[grid->step_count].t - grid->instants[0].t,
                        .max_step_count = max_step_count,
                        .error = setup->error};
    begin_probe(&self, setup, key);
    *result = (und_drift_probe_result){};
    bool ok = true;
    for (size_t step = 0; ok && step < grid->step_count; step++) {
        const size_t previous_count = self.sampler.grid.step_count;
        ok = cross_step(&self, grid, step);
        result->max_substep_count =
            und_larger(result->max_substep_count, self.sampler.grid.step_count - previous_count);
    }
    const size_t count = self.sampler.grid.step_count + 1;
    double *times = und_take(setup->arena, count, sizeof *times);
    for (size_t i = 0; i < count; i++)
        times[i] = self.instants[i].t;
    result->times = (und_array){.values = times, .count = count, .rank = 1, .shape = {count}};
    result->path_scale = self.path_scale;
    result->rate_integral = self.rate_integral;
    result->has_singular_end = self.has_singular_end;
    und_arena_free(self.arena);
    return ok;
}
