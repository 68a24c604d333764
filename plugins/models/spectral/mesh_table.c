#include "models/spectral/mesh_table.h"

#include "models/spectral/spline_table.h"

/* The solver's steps are small enough for a first-order method, so several lie between two tables
 * before linear interpolation loses accuracy. */
enum { STEPS_PER_TABLE = 4, MAX_DIM = UND_LATTICE_MAX_DIM };

/* The tails are extrapolated in the masses of the cells, which are smooth in the cell index. */
static mesh_table tabulate_snapshot(const und_snapshot *snapshot, und_arena *arena)
{
    const und_lattice *shape = &snapshot->mesh->shape;
    const size_t node_count = und_lattice_nodes(shape);
    const mesh_table table = {.t = snapshot->at.t,
                              .mesh = und_mesh_copy(snapshot->mesh, arena),
                              .fields =
                                  und_take(arena, (1 + shape->dim) * node_count, sizeof(double))};
    double *volumes = table.fields + node_count;
    und_mesh_compute_volumes(&table.mesh, volumes);
    for (size_t node = 0; node < node_count; node++)
        table.fields[node] = snapshot->values[node] * volumes[node];
    und_tails_extrapolate_log_density(shape, snapshot->floor, table.fields);
    for (size_t node = 0; node < node_count; node++)
        table.fields[node] -= log(volumes[node]);
    for (size_t axis = 0; axis < shape->dim; axis++)
        und_mesh_differentiate(&table.mesh, axis, table.fields,
                               table.fields + (1 + axis) * node_count);
    return table;
}

/* Takes up to step_count steps, and updates *t. */
static bool advance_steps(und_fokker_planck *solver, size_t step_count, double t_max, double *t,
                          und_error *error)
{
    for (size_t step = 0; step < step_count && *t < t_max; step++) {
        if (!und_fokker_planck_advance(solver, nextafter(*t, INFINITY), t_max, error))
            return false;
        *t = und_fokker_planck_get_time(solver);
    }
    return true;
}

double und_mesh_tables_estimate_bytes(const und_fokker_planck *solver, const und_setup *setup)
{
    const double t_max = setup->process->t_max;
    const size_t dim = setup->data->dim;
    und_arena *arena = und_arena_new();
    und_fokker_planck *pilot = und_fokker_planck_new_pilot(solver, arena);
    double t = 0;
    double step_count = 0;
    while (t < t_max && advance_steps(pilot, 1, t_max, &t, &(und_error){}))
        step_count += 1 / UND_PILOT_REFINEMENT;
    und_arena_free(arena);
    const double node_count = und_fokker_planck_estimate_nodes(solver, t_max);
    return step_count / STEPS_PER_TABLE * node_count * (double)(dim == 1 ? 4 : 1 + dim) *
               sizeof(double) +
           und_fokker_planck_estimate_bytes(solver, t_max);
}

bool und_mesh_tables_build(mesh_table_set *self, und_fokker_planck *solver, const und_setup *setup)
{
    const double t_max = setup->process->t_max;
    size_t capacity = 0;
    double bytes = 0;
    /* The first step replaces jumps and point masses with a density that has a score. */
    for (double t = 0; t < t_max;) {
        if (!advance_steps(solver, self->count ? STEPS_PER_TABLE : 1, t_max, &t, setup->error))
            return false;
        if (self->count == capacity) {
            capacity = 2 * capacity + 1;
            mesh_table *tables = und_take(setup->arena, capacity, sizeof *tables);
            for (size_t i = 0; i < self->count; i++)
                tables[i] = self->tables[i];
            self->tables = tables;
        }
        und_arena *arena = und_arena_new();
        und_snapshot snapshot;
        bool ok = und_fokker_planck_snapshot(solver, t, arena, &snapshot, setup->error);
        if (ok) {
            const und_lattice *shape = &snapshot.mesh->shape;
            bytes += und_lattice_size(shape) * (double)(1 + shape->dim) * sizeof(double);
            ok = und_check_memory(bytes, "the spectral model's tables", setup->error);
        }
        if (ok)
            self->tables[self->count++] = tabulate_snapshot(&snapshot, setup->arena);
        und_arena_free(arena);
        if (!ok)
            return false;
        und_report_setup_progress(setup, t, t_max, "time units");
    }
    return true;
}

/* Returns the first of the two tables around t, and sets *fraction to the weight of the second. */
static const mesh_table *find_tables(const mesh_table_set *self, double t, double *fraction)
{
    const mesh_table *table = self->tables;
    for (size_t count = self->count - 1; count > 1; count -= count / 2)
        table += table[count / 2].t <= t ? count / 2 : 0;
    *fraction = fmin(fmax((t - table[0].t) / (table[1].t - table[0].t), 0), 1);
    return table;
}

/* jacobian[i][j] is the derivative of the score's component i along axis j. */
static void write_derivatives(const und_tile *tile, const und_query *query, const double *jacobian,
                              size_t lane)
{
    const size_t dim = tile->dim;
    if (query->divergence) {
        query->divergence[lane] = 0;
        for (size_t axis = 0; axis < dim; axis++)
            query->divergence[lane] += jacobian[axis * dim + axis];
    }
    for (size_t row = 0; query->pullback && row < query->probes * dim; row++) {
        double sum = 0;
        for (size_t i = 0; i < dim; i++)
            sum += query->cotangent[(row - row % dim + i) * tile->width + lane] *
                   jacobian[i * dim + row % dim];
        query->pullback[row * tile->width + lane] = sum;
    }
}

void und_mesh_tables_evaluate(const void *self, const und_tile *tile, const und_query *query)
{
    const size_t dim = tile->dim;
    const bool needs_slopes = query->divergence || query->pullback;
    const mesh_table *table = nullptr;
    double fraction = 0;
    for (size_t lane = 0; lane < tile->width; lane++) {
        if (!table || !tile->shared_time)
            table = find_tables(self, tile->t[lane], &fraction);
        double x[MAX_DIM] = {};
        double values[1 + MAX_DIM] = {};
        double slopes[(1 + MAX_DIM) * MAX_DIM] = {};
        for (size_t axis = 0; axis < dim; axis++)
            x[axis] = query->x[axis * tile->width + lane];
        for (size_t side = 0; side < 2; side++)
            und_mesh_interpolate(&table[side].mesh, table[side].fields, 1 + dim, x,
                                 side ? fraction : 1 - fraction, values,
                                 needs_slopes ? slopes : nullptr);
        for (size_t axis = 0; axis < dim; axis++)
            query->out[axis * tile->width + lane] = values[1 + axis];
        if (query->log_density)
            query->log_density[lane] = values[0];
        if (needs_slopes)
            write_derivatives(tile, query, slopes + dim, lane);
    }
}
