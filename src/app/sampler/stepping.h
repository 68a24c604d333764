/* Runs a planned sampler on a tile, as single paths or by sequential Monte Carlo. */
#ifndef UND_SAMPLER_STEPPING_H
#define UND_SAMPLER_STEPPING_H

#include "app/sampler/sampler.h"

/* Returns the row count of a tile's state. The integrator and guide must be set. */
size_t und_sampler_count_state_rows(const und_sampler *sampler);

/* Any thread. `state` is zero on entry to `begin`. A step fails if a particle becomes
 * non-finite. */
void und_sampler_begin(const und_sampler *sampler, und_tile *tile, double *state);
bool und_sampler_step(const und_sampler *sampler, und_tile *tile, double *state, size_t index,
                      und_error *error);

/* Sets out[width] to each particle's number of model evaluations so far. */
void und_sampler_get_evaluation_counts(const und_sampler *sampler, const und_tile *tile,
                                       const double *state, double *out);

#endif
