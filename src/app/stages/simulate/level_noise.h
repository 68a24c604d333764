/* The noise that a process puts on the level of a stop condition. Any thread. */
#ifndef UND_STAGES_SIMULATE_LEVEL_NOISE_H
#define UND_STAGES_SIMULATE_LEVEL_NOISE_H

#include "app/sampler/sampler.h"

/* Sets precision[width] to 1 / |G^T gradient|^2 at x and the tile's times, with G = I for additive
 * noise. It is infinite where the norm is 0 or NaN. */
void und_compute_level_precision(const und_process *process, const und_tile *tile, const double *x,
                                 const double *gradient, double *precision);

/* Returns [refinement][width] in the tile's scratch: at the end of each fine step within step
 * `index`, the standard Brownian bridge along the direction that changes the level at x. The
 * sampler must have a fine grid. */
const double *und_compute_level_bridge_offsets(const und_sampler *sampler, und_tile *tile,
                                               const double *x, size_t index);

#endif
