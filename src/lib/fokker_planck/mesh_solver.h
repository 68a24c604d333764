/* Implicit time stepping of the Fokker-Planck equation on a nonuniform mesh that follows the
 * density. It solves what a Fourier series cannot: coefficients with jumps or kinks, a diffusion
 * that depends on the state, and tails far longer than the smallest length scale. */
#ifndef UND_FOKKER_PLANCK_MESH_SOLVER_H
#define UND_FOKKER_PLANCK_MESH_SOLVER_H

#include "lib/fokker_planck/finite_volume.h"
#include "lib/fokker_planck/mesh_adaptation.h"

typedef struct und_mesh_solver {
    /* Set by the caller. */
    const und_process *process;
    double refinement; /* scales the cell count along each axis; 1 for full accuracy */
    double tolerance;  /* raised to the error of the mesh */

    double t, h;
    size_t step_count;
    und_arena *arena; /* owns everything below, and is replaced with the mesh */
    und_mesh_density density;
    und_finite_volume volume;
    double *volumes, *trials[3];
} und_mesh_solver;

double und_mesh_solver_estimate_nodes(size_t dim);
size_t und_mesh_solver_count_fields(size_t dim);

/* Copies `density` as it is. The solver is freed with `owner`. */
void und_mesh_solver_set_density(und_mesh_solver *solver, const und_mesh_density *density,
                                 und_arena *owner);
/* Starts at t = 0, on a mesh fitted to the density. */
void und_mesh_solver_start(und_mesh_solver *solver, const und_mesh_density *density,
                           und_arena *owner);
/* Steps until the time passes pause_time or reaches t. */
bool und_mesh_solver_advance(und_mesh_solver *solver, double pause_time, double t,
                             und_error *error);

/* Fills density[nodes of lattice], and gradient[dim][nodes] unless it is nullptr. */
void und_mesh_resample_density(const und_mesh *mesh, const double *values,
                               const und_lattice *lattice, double *density, double *gradient);

#endif
