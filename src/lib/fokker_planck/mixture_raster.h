/* The density of a Gaussian mixture on a lattice. */
#ifndef UND_FOKKER_PLANCK_MIXTURE_RASTER_H
#define UND_FOKKER_PLANCK_MIXTURE_RASTER_H

#include <undiffuse/lattice.h>
#include <undiffuse/mixture.h>

/* out[nodes]: the density of alpha x + blur[dim] z. A component with zero variance is assigned to
 * the nearest node. */
void und_mixture_rasterize(const und_mixture *mixture, double alpha, const double *blur,
                           const und_lattice *lattice, double *out);

#endif
