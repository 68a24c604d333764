/* One step of the Fokker-Planck equation on a fixed periodic lattice. */
#ifndef UND_FOKKER_PLANCK_STEPPER_H
#define UND_FOKKER_PLANCK_STEPPER_H

#include "lib/numerics/fourier.h"
#include <undiffuse/process.h>

typedef struct und_pde_problem {
    const und_process *process;
    /* Nonsmooth data is initialized with all the diffusion up to this time already applied, so
     * earlier steps omit diffusion. No step crosses this time. */
    double diffusion_start_time;
    /* Thresholds below which values are negligible: mode_noise relative to the constant mode, and
     * node_noise relative to the peak density. node_noise is higher, because the truncated modes
     * add up at the nodes. */
    double mode_noise, node_noise;
} und_pde_problem;

enum { UND_PDE_STAGE_COUNT = 4, UND_PDE_HALF_STEP_COUNT = 2 };

typedef struct und_pde_stepper {
    und_pde_problem problem;
    und_fourier fourier;
    double t;
    double *modes;       /* the spectrum at t, scaled so that its inverse is the density */
    double *trial_modes; /* the spectrum after the last attempted step */
    double *density;  /* [nodes] at t, after und_pde_stepper_new or und_pde_stepper_accept_step */
    double max_speed; /* of the drift, where the density is not negligible */

    double *drift, *squared_speeds, *flux, *work_spectrum;
    double drift_time;
    double *derivatives[UND_PDE_STAGE_COUNT], *decay[UND_PDE_HALF_STEP_COUNT];
} und_pde_stepper;

typedef struct und_noise_covariance {
    double values[UND_LATTICE_MAX_DIM][UND_LATTICE_MAX_DIM];
} und_noise_covariance;

/* G G^T at t, and its integral over a short time, for noise that does not depend on the state. */
und_noise_covariance und_pde_get_noise_covariance(const und_process *process, size_t dim, double t);
und_noise_covariance und_pde_integrate_noise_covariance(const und_process *process, size_t dim,
                                                        double from, double to);

size_t und_pde_stepper_count_fields(size_t dim);
double und_pde_stepper_estimate_bytes(const und_lattice *lattice);
und_pde_stepper *und_pde_stepper_new(const und_pde_problem *problem, const und_lattice *lattice,
                                     double t, const double *density, und_arena *arena);
/* Returns the maximum stable step size for the diffusion rate g_squared. */
double und_pde_stepper_get_stable_step(const und_pde_stepper *stepper, double g_squared);
/* Computes the step to t, and returns its error relative to the mass, or NaN if it is not
 * finite. */
double und_pde_stepper_try_step(und_pde_stepper *stepper, double t);
void und_pde_stepper_accept_step(und_pde_stepper *stepper, double t);
/* Restores `density` to its value before und_pde_stepper_try_step. It is not required before
 * another attempt. */
void und_pde_stepper_reject_step(und_pde_stepper *stepper);

#endif
