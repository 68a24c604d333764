/* Time stepping of a nonlinear process's Fokker-Planck equation on a lattice that adapts to the
 * density: wide enough to prevent periodic wraparound, and fine enough to prevent ringing. */
#ifndef UND_FOKKER_PLANCK_ADAPTIVE_SOLVER_H
#define UND_FOKKER_PLANCK_ADAPTIVE_SOLVER_H

#include "lib/fokker_planck/stepper.h"
#include <undiffuse/fokker_planck.h>

typedef struct und_adaptive_solver {
    und_pde_problem problem; /* node_noise is also the error tolerance of a step */
    double h;                /* the next step size to try */
    size_t step_count;
    und_outline outline;
    und_arena *arena; /* owns the stepper, and is replaced with it */
    und_pde_stepper *stepper;
} und_adaptive_solver;

/* Chooses a lattice for an outline, with a margin in extent and resolution for the density to move
 * and sharpen. */
bool und_adaptive_solver_choose_lattice(const und_outline *outline, double noise_floor, double t,
                                        und_lattice *lattice, und_error *error);

/* solver->problem must be set first. The solver is freed with `owner`. */
bool und_adaptive_solver_init(und_adaptive_solver *solver, const und_lattice *lattice,
                              const double *density, und_arena *owner, und_error *error);
/* Replaces the stepper with one that `arena` holds, and takes ownership of `arena`. */
void und_adaptive_solver_install(und_adaptive_solver *solver, und_pde_stepper *stepper,
                                 und_arena *arena, und_arena *owner);
/* Steps until the time passes pause_time or reaches t. */
bool und_adaptive_solver_advance(und_adaptive_solver *solver, double pause_time, double t,
                                 und_error *error);

#endif
