/* Advances one path per lane: the integrator's step and the guide's hooks, with no resampling. */
#ifndef UND_SAMPLER_PATH_H
#define UND_SAMPLER_PATH_H

#include "app/sampler/sampler.h"

size_t und_path_count_state_rows(const und_sampler *sampler);
double *und_path_get_guide_state(const und_sampler *sampler, const und_tile *tile, double *state);
void und_path_draw_start(const und_sampler *sampler, und_tile *tile, double *state);
void und_path_begin(const und_sampler *sampler, und_tile *tile, double *state);
bool und_path_step(const und_sampler *sampler, und_tile *tile, double *state, size_t index,
                   und_error *error);

/* Sets out[width] to each path's number of model evaluations so far. */
void und_path_get_evaluation_counts(const und_sampler *sampler, const und_tile *tile,
                                    const double *state, double *out);
void und_path_add_evaluations(const und_sampler *sampler, const und_tile *tile, double *state,
                              size_t lane, double count);

#endif
