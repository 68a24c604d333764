/* Transfers the initial density to the mesh solver, through a uniform lattice that is finer than
 * any mesh. */
#include "lib/fokker_planck/solver.h"

#include <math.h>

static const double max_cells[UND_LATTICE_MAX_DIM] = {245760, 960, 96};
static const double cells_per_length_scale[UND_LATTICE_MAX_DIM] = {512, 32, 8};
/* A single point mass is spread over this fraction of the standard deviation that diffusion adds by
 * t_max. */
static const double point_width_fraction[UND_LATTICE_MAX_DIM] = {1e-4, 3e-3, 3e-2};

static und_lattice choose_lattice(const und_fokker_planck *solver)
{
    const und_outline *outline = &solver->start.outline;
    const size_t dim = outline->dim;
    und_lattice lattice = {.dim = dim};
    for (size_t axis = 0; axis < dim; axis++) {
        const und_span box = outline->box[axis];
        const double length = und_span_length(box);
        const double cells = solver->mesh.refinement *
                             fmin(max_cells[dim - 1],
                                  cells_per_length_scale[dim - 1] * length / outline->detail[axis]);
        lattice.box[axis] = box;
        lattice.cells[axis] = (size_t)ceil(cells);
        if (outline->detail[axis] > 0 || !solver->initial.mixture.count)
            continue;
        /* The outermost point masses lie at the centers of cells, with an empty cell beyond. */
        const double spacing = length > 0 ? length / (cells - 3)
                                          : point_width_fraction[dim - 1] *
                                                fmax(solver->process->standard_sigma, 1e-6);
        lattice.box[axis] = (und_span){box.lower - 1.5 * spacing, box.upper + 1.5 * spacing};
        lattice.cells[axis] = length > 0 ? (size_t)cells : 3;
    }
    return lattice;
}

bool und_fokker_planck_start_mesh(und_fokker_planck *solver, und_error *error)
{
    const und_snapshot *start = &solver->start;
    if (start->mesh) {
        und_mesh_solver_start(&solver->mesh,
                              &(und_mesh_density){*start->mesh, (double *)start->values},
                              solver->arena);
        return true;
    }
    const und_lattice lattice = choose_lattice(solver);
    const size_t node_count = und_lattice_nodes(&lattice);
    und_arena *arena = und_arena_new();
    und_mesh_density density = {.mesh.shape.dim = lattice.dim,
                                .values = und_take(arena, node_count, sizeof(double))};
    for (size_t axis = 0; axis < lattice.dim; axis++) {
        double *edges = und_take(arena, lattice.cells[axis] + 1, sizeof *edges);
        for (size_t i = 0; i <= lattice.cells[axis]; i++)
            edges[i] = und_lattice_position(&lattice, axis, (double)i - 0.5);
        und_mesh_set_axis(&density.mesh, axis, edges, lattice.cells[axis], arena);
    }
    bool ok = true;
    if (solver->initial.mixture.count)
        ok = und_snapshot_read(start, &lattice, density.values, nullptr, error);
    else
        und_lattice_sample(&lattice, und_data_evaluate_density, solver->data, 1, density.values);
    for (size_t node = 0; ok && node < node_count; node++)
        density.values[node] = fmax(density.values[node], 0);
    if (ok)
        und_mesh_solver_start(&solver->mesh, &density, solver->arena);
    und_arena_free(arena);
    return ok;
}
