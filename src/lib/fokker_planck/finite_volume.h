/* The Fokker-Planck operator on a fixed mesh, with no flux through its boundary. */
#ifndef UND_FOKKER_PLANCK_FINITE_VOLUME_H
#define UND_FOKKER_PLANCK_FINITE_VOLUME_H

#include "lib/core/private_export.h"
#include <undiffuse/mesh.h>
#include <undiffuse/process.h>

typedef struct und_finite_volume {
    const und_process *process;
    und_mesh mesh;
    size_t node_count;
    double time; /* of the sampled coefficients; NAN before the first sample */
    /* Fields [dim][nodes], on the upper face of each cell along each axis. The flux is
     * outflow * p(cell) - inflow * p(next cell), plus the mixed derivatives. */
    double *drift, *outflow, *inflow;
    double *diffusivity; /* [dim][dim][nodes]: G G^T / 2 at the centers */
    double *work[3];     /* [nodes] each */
} und_finite_volume;

/* Fills covariance[dim][dim][width] with G G^T, for any type of noise, at x and tile->t[0]. */
UND_PRIVATE_API void und_process_compute_covariance(const und_process *process,
                                                    const und_tile *tile, const double *x,
                                                    double *covariance);

und_finite_volume und_finite_volume_create(const und_process *process, const und_mesh *mesh,
                                           und_arena *arena);

/* Computes the flux coefficients at time t, with upwinding where density[nodes] is not resolved.
 * Returns false if the drift is not finite somewhere that the density is significant. */
bool und_finite_volume_assemble(und_finite_volume *self, double t, const double *density);

/* Takes a step of Douglas's alternating-direction scheme, which is first order, stable for any h
 * and exact in a steady state. out[nodes] does not overlap `density`. */
void und_finite_volume_step(const und_finite_volume *self, double h, const double *density,
                            double *out);

#endif
