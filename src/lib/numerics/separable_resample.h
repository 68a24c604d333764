/* Linear maps from one lattice to another that act on each axis in turn. */
#ifndef UND_NUMERICS_SEPARABLE_RESAMPLE_H
#define UND_NUMERICS_SEPARABLE_RESAMPLE_H

#include <undiffuse/lattice.h>

/* The distance, in standard deviations, at which a Gaussian falls to 1e-14 of its peak. */
#define UND_GAUSSIAN_CUTOFF_RADIUS 8.03

/* The interpretation of the values at the nodes. */
typedef enum und_basis {
    UND_FOURIER_BASIS, /* samples of a smooth density that decays to 0 inside the box */
    UND_CELL_BASIS,    /* a density that is constant on each cell */
} und_basis;

/* Fills out[nodes of `to`] with the density of alpha x + blur z, where x has the density `field`
 * and z is a standard normal. blur[dim] may be nullptr for none. Along each axis, a Fourier basis
 * needs a blur of 0 or one that spans a few of its nodes, and cells need a blur above 0. */
void und_lattice_resample(const und_lattice *from, und_basis basis, const double *field,
                          double alpha, const double *blur, const und_lattice *to, double *out);

#endif
