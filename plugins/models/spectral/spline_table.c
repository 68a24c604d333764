/* Builds each table from four solutions, at the Chebyshev points of its time span. */
#include "models/spectral/spline_table.h"

#include <string.h>
#include <undiffuse/parallel.h>

enum { MAX_TABLES = 2048, MIN_NONLINEAR_TABLES = 16, FILTER_RADIUS = 3, LINES_PER_TASK = 64 };

/* The maximum number of nodes per smallest length scale, by dimension. */
static const double max_resolution[UND_LATTICE_MAX_DIM] = {16, 8, 3};
/* The target magnitude of the cubic term, in nats, which sets a span's length. The error is far
 * smaller. */
static const double cubic_tolerance[UND_LATTICE_MAX_DIM] = {2e-5, 6e-4, 2e-3};
static constexpr double max_linear_span = 0.4;
static constexpr double max_span_factor = 2;
static constexpr double min_span_factor = 0.3;

typedef struct table_builder {
    const spline_table_set *table_set;
    spline_table *table;
    und_snapshot snapshots[TIME_TERM_COUNT];
    normalized_coordinates coordinates[TIME_TERM_COUNT];
    double *values[TIME_TERM_COUNT];     /* [nodes]: the density, and then psi (spline_table.h) */
    double tail_widths[TIME_TERM_COUNT]; /* in cells */
    size_t axis;                         /* being filtered */
} table_builder;

static double get_chebyshev_angle(size_t point)
{
    return M_PI * (TIME_TERM_COUNT - 0.5 - point) / TIME_TERM_COUNT;
}

static normalized_coordinates convert_time_to_coordinates(const spline_table_set *self, double t)
{
    und_instant instant = und_process_at(self->process, t);
    return compute_coordinates(self, t, instant.alpha, instant.sigma);
}

static double invert_time_coordinate(const spline_table_set *self, double time_coordinate)
{
    und_span times = {0, self->process->t_max};
    while (self->is_linear) {
        double middle = (times.lower + times.upper) / 2;
        if (middle <= times.lower || middle >= times.upper)
            return middle;
        *(convert_time_to_coordinates(self, middle).time_coordinate < time_coordinate
              ? &times.lower
              : &times.upper) = middle;
    }
    return time_coordinate;
}

static double get_origin(const table_builder *builder, size_t point, size_t axis)
{
    return builder->snapshots[point].at.alpha * builder->table_set->mean[axis];
}

static double choose_resolution(size_t dim, double cells, double scale_count)
{
    return fmin(fmax(sqrt(cells / scale_count), 1), max_resolution[dim - 1]);
}

/* The node count along each axis is the geometric mean of `cells` and the number of smallest length
 * scales in the box. */
static bool choose_lattice(table_builder *builder, double cells, const und_setup *setup)
{
    und_outline combined = {};
    for (size_t point = 0; point < TIME_TERM_COUNT; point++) {
        und_outline outline = builder->snapshots[point].outline;
        double radius = builder->coordinates[point].radius;
        for (size_t axis = 0; axis < outline.dim; axis++) {
            outline.box[axis].lower =
                (outline.box[axis].lower - get_origin(builder, point, axis)) / radius;
            outline.box[axis].upper =
                (outline.box[axis].upper - get_origin(builder, point, axis)) / radius;
            outline.detail[axis] /= radius;
        }
        und_outline_include(&combined, &outline);
    }
    und_lattice *lattice = &builder->table->lattice;
    lattice->dim = combined.dim;
    for (size_t axis = 0; axis < combined.dim; axis++) {
        double scale_count = und_span_length(combined.box[axis]) / combined.detail[axis];
        if (scale_count > 2 * cells)
            return und_refuse(
                setup, "cells",
                "at t = %.3g the density's smallest length scale needs %.0f cells along "
                "x%zu; raise the model's `cells` to that",
                builder->snapshots[0].at.t, ceil(scale_count), axis + 1);
        double resolution = choose_resolution(combined.dim, cells, scale_count);
        double spacing = combined.detail[axis] / resolution;
        double margin = spacing * SPLINE_TAP_COUNT / 2;
        lattice->box[axis] =
            (und_span){combined.box[axis].lower - margin, combined.box[axis].upper + margin};
        lattice->cells[axis] = (size_t)ceil(scale_count * resolution) + SPLINE_TAP_COUNT;
    }
    return true;
}

static bool read_density(table_builder *builder, size_t point, und_arena *arena, und_error *error)
{
    und_lattice lattice = builder->table->lattice;
    double radius = builder->coordinates[point].radius;
    for (size_t axis = 0; axis < lattice.dim; axis++) {
        lattice.box[axis].lower =
            get_origin(builder, point, axis) + radius * lattice.box[axis].lower;
        lattice.box[axis].upper =
            get_origin(builder, point, axis) + radius * lattice.box[axis].upper;
    }
    builder->values[point] = und_take(arena, und_lattice_nodes(&lattice), sizeof(double));
    return und_snapshot_read(&builder->snapshots[point], &lattice, builder->values[point], nullptr,
                             error);
}

static void compute_psi(void *context, size_t point)
{
    table_builder *builder = context;
    const und_lattice *lattice = &builder->table->lattice;
    const normalized_coordinates *coordinates = &builder->coordinates[point];
    double *values = builder->values[point];
    builder->tail_widths[point] =
        und_tails_extrapolate_log_density(lattice, builder->snapshots[point].floor, values);

    const size_t last = lattice->dim - 1;
    const double spacing = und_lattice_spacing(lattice, last);
    const double first_position = und_lattice_position(lattice, last, 0);
    const double constant = lattice->dim * log(coordinates->radius * sqrt(2 * M_PI));
    for (size_t node = 0; node < und_lattice_nodes(lattice); node += lattice->cells[last]) {
        size_t index[UND_LATTICE_MAX_DIM];
        und_lattice_index(lattice, node, index);
        double shift = constant;
        for (size_t axis = 0; axis < last; axis++)
            shift += pow(und_lattice_position(lattice, axis, index[axis]), 2) / 2;
        for (size_t i = 0; i < lattice->cells[last]; i++) {
            double y = first_position + i * spacing;
            values[node + i] = (values[node + i] + shift + y * y / 2) / coordinates->signal;
        }
    }
}

/* Returns the size of the cubic term, in nats, averaged under `density`. */
static double fit_chebyshev_series(const table_builder *builder, const double *density)
{
    double weights[TIME_TERM_COUNT][TIME_TERM_COUNT];
    for (size_t point = 0; point < TIME_TERM_COUNT; point++)
        for (size_t term = 0; term < TIME_TERM_COUNT; term++)
            weights[point][term] =
                (term ? 2.0 : 1.0) / TIME_TERM_COUNT * cos(term * get_chebyshev_angle(point));
    double mass = 0;
    double sum_of_squares = 0;
    for (size_t node = 0, node_count = und_lattice_nodes(&builder->table->lattice);
         node < node_count; node++) {
        double sums[TIME_TERM_COUNT] = {};
        for (size_t point = 0; point < TIME_TERM_COUNT; point++)
            for (size_t term = 0; term < TIME_TERM_COUNT; term++)
                sums[term] += weights[point][term] * builder->values[point][node];
        memcpy(builder->table->coefficients + node * TIME_TERM_COUNT, sums, sizeof sums);
        mass += fabs(density[node]);
        sum_of_squares +=
            fabs(density[node]) * sums[TIME_TERM_COUNT - 1] * sums[TIME_TERM_COUNT - 1];
    }
    return sqrt(sum_of_squares / mass);
}

/* Turns values into spline coefficients along one axis, with 1 - d/4 + 13 d^2/240 - 11 d^3/960 for
 * the second difference d. That keeps the spline's order, and unlike the exact filter it does not
 * propagate tail errors into high-density regions. Lines are extrapolated as parabolas. */
UND_VECTORISED static void filter_lines(void *context, size_t task)
{
    static const double taps[FILTER_RADIUS + 1] = {1972.0 / 960, -613.0 / 960, 118.0 / 960,
                                                   -11.0 / 960};
    const table_builder *builder = context;
    const und_lattice *lattice = &builder->table->lattice;
    const size_t cells = lattice->cells[builder->axis];
    const size_t stride = und_lattice_stride(lattice, builder->axis);
    const size_t line_count = und_lattice_nodes(lattice) / cells;
    und_arena *arena = und_arena_new();
    double (*line)[TIME_TERM_COUNT] = und_take(arena, cells + 2 * FILTER_RADIUS, sizeof *line);
    for (size_t n = task * LINES_PER_TASK; n < line_count && n / LINES_PER_TASK == task; n++) {
        double *first = builder->table->coefficients +
                        (n / stride * stride * cells + n % stride) * TIME_TERM_COUNT;
        for (size_t i = 0; i < cells; i++)
            memcpy(line[FILTER_RADIUS + i], first + i * stride * TIME_TERM_COUNT, sizeof *line);
        for (size_t low = FILTER_RADIUS, high = FILTER_RADIUS + cells; low-- > 0; high++)
            for (size_t k = 0; k < TIME_TERM_COUNT; k++) {
                line[low][k] = 3 * (line[low + 1][k] - line[low + 2][k]) + line[low + 3][k];
                line[high][k] = 3 * (line[high - 1][k] - line[high - 2][k]) + line[high - 3][k];
            }
        for (size_t i = FILTER_RADIUS; i < FILTER_RADIUS + cells;
             i++, first += stride * TIME_TERM_COUNT) {
#pragma omp simd
            for (size_t k = 0; k < TIME_TERM_COUNT; k++)
                first[k] = taps[0] * line[i][k] + taps[1] * (line[i - 1][k] + line[i + 1][k]) +
                           taps[2] * (line[i - 2][k] + line[i + 2][k]) +
                           taps[3] * (line[i - 3][k] + line[i + 3][k]);
        }
    }
    und_arena_free(arena);
}

/* Returns the size of the cubic term. */
static double finish_table(table_builder *builder, und_arena *arena)
{
    const size_t middle = TIME_TERM_COUNT / 2;
    const und_lattice *lattice = &builder->table->lattice;
    const size_t node_count = und_lattice_nodes(lattice);
    const double *density = und_copy(arena, builder->values[middle], node_count, sizeof *density);
    und_parallel_for(TIME_TERM_COUNT, compute_psi, builder);
    double cubic_magnitude = fit_chebyshev_series(builder, density);
    for (builder->axis = 0; builder->axis < lattice->dim; builder->axis++) {
        size_t line_count = node_count / lattice->cells[builder->axis];
        und_parallel_for((line_count - 1) / LINES_PER_TASK + 1, filter_lines, builder);
        double width = builder->tail_widths[middle] * und_lattice_spacing(lattice, builder->axis);
        builder->table->curvature[builder->axis] =
            fmax(1 / (width * width) - 1, 0) / builder->coordinates[middle].signal;
    }
    return cubic_magnitude;
}

static bool solve_table(table_builder *builder, und_fokker_planck *solver, double cells,
                        double *total_bytes, const und_setup *setup, und_arena *arena)
{
    const und_span time_span = builder->table->time_span;
    for (size_t point = 0; point < TIME_TERM_COUNT; point++) {
        double fraction = (1 + cos(get_chebyshev_angle(point))) / 2;
        double t = invert_time_coordinate(builder->table_set,
                                          time_span.lower + fraction * und_span_length(time_span));
        builder->coordinates[point] = convert_time_to_coordinates(builder->table_set, t);
        if (!und_fokker_planck_snapshot(solver, t, arena, &builder->snapshots[point], setup->error))
            return false;
    }
    if (!choose_lattice(builder, cells, setup))
        return false;
    double size = und_lattice_size(&builder->table->lattice) * TIME_TERM_COUNT * sizeof(double);
    *total_bytes += size;
    if (!und_check_memory(*total_bytes + size, "the spectral model's `cells`", setup->error))
        return false;
    builder->table->coefficients = und_take(setup->arena, (size_t)size, 1);
    for (size_t point = 0; point < TIME_TERM_COUNT; point++)
        if (!read_density(builder, point, arena, setup->error))
            return false;
    return true;
}

/* For a nonlinear process, the span is a small fraction of the time that the noise takes to diffuse
 * across the smallest length scale. */
static double choose_initial_span(const spline_table_set *self, double start, double tolerance)
{
    /* The cubic term of a Gaussian, whose width grows e-fold per unit of the time coordinate. */
    const double cubic_per_span = 1.0 / 32;
    double span = cbrt(tolerance / cubic_per_span);
    if (self->is_linear)
        return span;
    const und_process *process = self->process;
    double length_scale = self->finest_scale * self->data_std;
    double diffusion_time =
        start > 0 ? start : length_scale * length_scale / und_process_at(process, 0).g_squared;
    return span * fmin(diffusion_time, process->t_max / MIN_NONLINEAR_TABLES) / 2;
}

/* Returns the end of the smooth interval that starts at t. At a break point, *span restarts from a
 * fraction of that interval and of the time to diffuse across `length_scale`. */
static double limit_span_to_break_points(const und_process *process, double t, double length_scale,
                                         double *span)
{
    const double restart_fraction = 1.0 / 16;
    const double max_jump_width = 1e-10 * process->t_max;
    const und_break_points points = process->break_points;
    const double start = fmin(t + max_jump_width, process->t_max);
    const double end = und_find_next_break_point(points, start, process->t_max);
    if (t > 0 && und_find_next_break_point(points, start, 0) >= t) {
        const double diffusion_time =
            length_scale * length_scale / und_process_at(process, start).g_squared;
        *span = fmin(*span, restart_fraction * fmin(2 * (end - t), diffusion_time));
    }
    return end;
}

double und_spline_tables_estimate_bytes(const spline_table_set *self,
                                        const und_fokker_planck *solver, double cells,
                                        const und_setup *setup)
{
    /* Typical values of what the build adapts: the span, relative to a Gaussian's, and the nodes
     * that the Fourier solver spends on each length scale. */
    const double span_ratio = 2;
    const double solver_resolution = 2.6;
    const size_t dim = setup->data->dim;
    const double t_max = setup->process->t_max;
    const double start =
        convert_time_to_coordinates(self, und_fokker_planck_earliest(solver)).time_coordinate;
    const double end = convert_time_to_coordinates(self, t_max).time_coordinate;
    const double first_span = choose_initial_span(self, start, cubic_tolerance[dim - 1]);
    double table_bytes = 0;
    double work_bytes = 0;
    double span = span_ratio * first_span;
    double coordinate = start;
    for (size_t table = 0; table < MAX_TABLES && coordinate < end; table++) {
        const double t =
            invert_time_coordinate(self, coordinate + (self->is_linear ? first_span : 0));
        const double scale_count =
            fmin(pow(und_fokker_planck_estimate_nodes(solver, t), 1.0 / dim) / solver_resolution,
                 2 * cells);
        const double bytes =
            pow(scale_count * choose_resolution(dim, cells, scale_count) + SPLINE_TAP_COUNT, dim) *
            TIME_TERM_COUNT * sizeof(double);
        table_bytes += bytes;
        work_bytes = fmax(work_bytes, bytes + und_fokker_planck_estimate_bytes(solver, t));
        if (!self->is_linear)
            span = fmin(max_span_factor * fmax(span, end / MAX_TABLES), end / MIN_NONLINEAR_TABLES);
        coordinate += span;
    }
    return table_bytes + work_bytes;
}

bool und_spline_tables_build(spline_table_set *self, und_fokker_planck *solver, double cells,
                             const und_setup *setup)
{
    const und_process *process = setup->process;
    const double tolerance = cubic_tolerance[setup->data->dim - 1];
    const double end = convert_time_to_coordinates(self, process->t_max).time_coordinate;
    double time_coordinate =
        convert_time_to_coordinates(self, und_fokker_planck_earliest(solver)).time_coordinate;
    double span = choose_initial_span(self, time_coordinate, tolerance);
    const double start = time_coordinate;
    double length_scale = self->finest_scale * self->data_std;
    double total_bytes = 0;
    self->tables = und_alloc(setup->arena, MAX_TABLES, sizeof *self->tables);
    do {
        if (self->count == MAX_TABLES)
            return und_refuse(
                setup, nullptr,
                "the density changes too often for %d tables with t_max = %g; shorten t_max",
                MAX_TABLES, process->t_max);
        span = fmin(span, self->is_linear ? max_linear_span : end / MIN_NONLINEAR_TABLES);
        const double limit = self->is_linear ? end
                                             : limit_span_to_break_points(process, time_coordinate,
                                                                          length_scale, &span);
        double span_count = ceil((limit - time_coordinate) / span);
        table_builder builder = {.table_set = self, .table = &self->tables[self->count++]};
        builder.table->time_span = (und_span){
            time_coordinate,
            span_count > 1 ? time_coordinate + (limit - time_coordinate) / span_count : limit};
        und_arena *arena = und_arena_new();
        bool solved = solve_table(&builder, solver, cells, &total_bytes, setup, arena);
        if (solved)
            span = und_span_length(builder.table->time_span) *
                   fmin(fmax(cbrt(tolerance / finish_table(&builder, arena)), min_span_factor),
                        max_span_factor);
        und_arena_free(arena);
        if (!solved)
            return false;
        time_coordinate = builder.table->time_span.upper;
        length_scale = und_outline_finest(&builder.snapshots[TIME_TERM_COUNT - 1].outline);
        und_report_setup_progress(setup, time_coordinate - start, end - start,
                                  self->is_linear ? "noise e-folds" : "time units");
    } while (time_coordinate < end);
    return true;
}
