/* Linear algebra with one vector or matrix for each lane. Any thread. */
#ifndef UND_STAGES_SIMULATE_LANE_ALGEBRA_H
#define UND_STAGES_SIMULATE_LANE_ALGEBRA_H

#include <undiffuse/process.h>

/* Sets out[width] to the dot products of the columns of a and b, both [row_count][width]. */
void und_compute_lane_dots(size_t row_count, size_t width, const double *a, const double *b,
                           double *out);

/* For diagonal or general noise, with `g` laid out as in und_diffusion_terms. Sets out[width] to
 * v^T (G G^T)^-1 v, which is not finite if G G^T is singular. Overwrites v[dim][width]. */
void und_compute_inverse_covariance_form(const und_process *process, const und_tile *tile,
                                         const double *g, double *v, double *out);

#endif
