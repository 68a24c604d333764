/* The log-density of a prior or of the data, in normalized units. */
#ifndef UND_SAMPLER_LOG_DENSITY_H
#define UND_SAMPLER_LOG_DENSITY_H

#include "app/sampler/initial_state.h"

/* A log-density supplied either by `data`, or by `model` at the instant `at`. */
typedef struct und_log_density_function {
    const und_data *data;
    und_model model; /* tiles must have its `width`, if that is set */
    und_instant at;
} und_log_density_function;

/* `start` must come from und_initial_distribution_init_prior, on a continuous process. */
bool und_log_density_init_prior(const und_initial_distribution *start, const und_setup *setup,
                                und_log_density_function *density);
/* False, with no error, if the data has no density in closed form. */
bool und_log_density_init_data(const und_setup *setup, und_log_density_function *density);

/* Any thread. out[width] at x[dim][width]. */
void und_log_density_evaluate(const und_log_density_function *density, und_tile *tile,
                              const double *x, double *out);

#endif
