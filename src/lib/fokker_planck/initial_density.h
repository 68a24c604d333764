/* Any data distribution in a form that can be scaled, blurred and rasterized on a lattice without
 * aliasing. */
#ifndef UND_FOKKER_PLANCK_INITIAL_DENSITY_H
#define UND_FOKKER_PLANCK_INITIAL_DENSITY_H

#include "lib/numerics/separable_resample.h"
#include <undiffuse/fokker_planck.h>
#include <undiffuse/mixture.h>

typedef struct und_initial_density {
    und_outline outline;
    double
        noise_floor; /* relative to the peak: rounding error, or the jump at the box's boundary */
    /* Gaussians and point masses; if mixture.count is 0, a density sampled on `lattice` instead. */
    und_mixture mixture;
    und_lattice lattice;
    und_basis basis;
    double *values;
} und_initial_density;

und_initial_density und_initial_density_create(const und_data *data, und_arena *arena);

/* The outline of alpha x + sigma z. */
und_outline und_initial_density_compute_outline(const und_initial_density *initial, double alpha,
                                                double sigma);

/* out[nodes]: the density of alpha x + blur[dim] z. See und_lattice_resample for the blurs allowed.
 */
void und_initial_density_rasterize(const und_initial_density *initial, double alpha,
                                   const double *blur, const und_lattice *lattice, double *out);

/* The callback of und_lattice_sample for the density of an und_data. */
void und_data_evaluate_density(const void *data, und_tile *tile, const double *x, double *out);

#endif
