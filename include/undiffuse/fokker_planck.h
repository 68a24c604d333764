/* Solves for the density p_t of setup->data under a continuous-time setup->process, in 1 to 3
 * dimensions:
 *
 *     dp/dt = -div(f p) + div(div(G G^T p)) / 2
 *
 * The solver maintains an internal lattice, or a nonuniform mesh, that contains and resolves p_t,
 * and resamples it onto any other lattice. All values are in normalized units. Call it from one
 * thread; it runs on all. */
#ifndef UNDIFFUSE_FOKKER_PLANCK_H
#define UNDIFFUSE_FOKKER_PLANCK_H

#include <undiffuse/data.h>
#include <undiffuse/lattice.h>
#include <undiffuse/mesh.h>
#include <undiffuse/process.h>

typedef struct und_fokker_planck und_fokker_planck;

/* The parameters common to all users of the solver. */
typedef struct und_fokker_planck_settings {
    double tolerance;
} und_fokker_planck_settings;

UND_API extern const und_param und_fokker_planck_params[];

/* The extent and resolution of a density. `box` is its bounding box. `detail` is its smallest
 * length scale along each axis: the standard deviation of a Gaussian that needs the same
 * resolution, or 0 for a discontinuity or a point mass. */
typedef struct und_outline {
    size_t dim;
    und_span box[UND_LATTICE_MAX_DIM];
    double detail[UND_LATTICE_MAX_DIM];
} und_outline;

/* Extends *outline to the union of both boxes and the minimum of both length scales. */
UND_API void und_outline_include(und_outline *outline, const und_outline *other);
/* Returns the minimum of `detail` over the axes. */
UND_API double und_outline_finest(const und_outline *outline);

/* p_t at one time. */
typedef struct und_snapshot {
    const und_fokker_planck *solver;
    und_instant at;
    und_outline outline;
    double floor; /* below this fraction of the peak, rounding error dominates the density */
    /* The solution for a nonlinear process. For a linear one it is computed when read. */
    und_lattice lattice;
    const double *values;
    const und_mesh *mesh; /* if set, `values` are on this mesh and not on `lattice` */
} und_snapshot;

/* Rejects a discrete-time process, and data with dim > UND_LATTICE_MAX_DIM. */
UND_API bool und_fokker_planck_applies(const und_setup *setup);
/* Returns nullptr on error. Training rows take precedence over an exact distribution. */
UND_API und_fokker_planck *und_fokker_planck_new(const und_setup *setup,
                                                 const und_fokker_planck_settings *settings);

/* A solver that starts from a snapshot of a smooth density, under a nonlinear process. */
UND_API und_fokker_planck *und_fokker_planck_continue(const und_snapshot *start,
                                                      const und_process *process);

/* Whether time stepping uses a nonuniform mesh, which is second order, in place of a Fourier
 * series. */
UND_API bool und_fokker_planck_uses_mesh(const und_fokker_planck *solver);

/* A solver for the same nonlinear problem on a coarse mesh, which estimates the density's extent
 * and the step count. Its cells along each axis and its steps are fewer by about this factor. */
#define UND_PILOT_REFINEMENT 0.25
UND_API und_fokker_planck *und_fokker_planck_new_pilot(const und_fokker_planck *solver,
                                                       und_arena *arena);

/* Estimates the node count of the internal lattice or mesh, and the solver's peak memory, for
 * solving and reading the density at time t. */
UND_API double und_fokker_planck_estimate_nodes(const und_fokker_planck *solver, double t);
UND_API double und_fokker_planck_estimate_bytes(const und_fokker_planck *solver, double t);

/* Returns the time that stepping has reached. */
UND_API double und_fokker_planck_get_time(const und_fokker_planck *solver);

/* Returns the state of time stepping, as *length doubles. A new solver of the same problem
 * continues bit for bit after restoring it. Restoring fails, and changes nothing, if the state is
 * not of this kind of solver. */
UND_API const double *und_fokker_planck_save(const und_fokker_planck *solver, und_arena *arena,
                                             size_t *length);
UND_API bool und_fokker_planck_restore(und_fokker_planck *solver, const void *state, size_t length);

/* Returns the extent and resolution of the density of alpha x + sigma z, for x from the data and a
 * standard normal z. */
UND_API und_outline und_fokker_planck_noised(const und_fokker_planck *solver, double alpha,
                                             double sigma);
/* Returns the earliest positive snapshot time. Under a nonlinear process, data with discontinuities
 * or point masses has no snapshots between 0 and this time. */
UND_API double und_fokker_planck_earliest(const und_fokker_planck *solver);

/* Optional, for a caller that reports progress. Integrates until the time passes `pause_time` or
 * reaches t. */
UND_API bool und_fokker_planck_advance(und_fokker_planck *solver, double pause_time, double t,
                                       und_error *error);
/* Under a nonlinear process, t must not decrease between calls. */
UND_API bool und_fokker_planck_snapshot(und_fokker_planck *solver, double t, und_arena *arena,
                                        und_snapshot *snapshot, und_error *error);

/* Fills density[nodes], and gradient[dim][nodes] unless it is nullptr. Point masses are binned into
 * a histogram, whose gradient is NaN. */
UND_API bool und_snapshot_read(const und_snapshot *snapshot, const und_lattice *lattice,
                               double *density, double *gradient, und_error *error);

#endif
