/* The state of a Fokker-Planck solver. */
#ifndef UND_FOKKER_PLANCK_SOLVER_H
#define UND_FOKKER_PLANCK_SOLVER_H

#include "lib/fokker_planck/adaptive_solver.h"
#include "lib/fokker_planck/initial_density.h"
#include "lib/fokker_planck/mesh_solver.h"

#include <math.h>

/* The spectrum of a Gaussian whose standard deviation is this many cells decays to rounding error
 * by the lattice's highest mode. */
static constexpr double und_resolved_std_cells = UND_GAUSSIAN_CUTOFF_RADIUS / M_PI;
/* The number of work fields that reading a snapshot needs. */
enum { UND_READ_FIELD_COUNT = 5 };

struct und_fokker_planck {
    und_arena *arena;
    const und_data *data;
    const und_process *process;
    und_initial_density initial;
    bool uses_mesh; /* selects between the next two */
    und_adaptive_solver adaptive;
    und_mesh_solver mesh;
    und_snapshot origin; /* the exact density at t = 0 */
    und_snapshot start;  /* the density that time stepping starts from */
};

/* Starts solver->mesh from solver->start. */
bool und_fokker_planck_start_mesh(und_fokker_planck *solver, und_error *error);

#endif
