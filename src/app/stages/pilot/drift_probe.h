/* Finds steps that resolve a nonlinear drift, by following one tile of particles with adaptive
 * steps. Two grids that both miss a fast rate, a pulse or a singularity can agree with each other,
 * so comparing them is not enough. */
#ifndef UND_STAGES_PILOT_DRIFT_PROBE_H
#define UND_STAGES_PILOT_DRIFT_PROBE_H

#include "app/sampler/sampler.h"

typedef struct und_drift_probe_result {
    und_array times;          /* in the order simulated; they include the sampler's */
    size_t max_substep_count; /* of any step of the sampler's grid */
    double path_scale;        /* the largest root-mean-square distance from the initial states */
    double rate_integral;  /* of the typical spectral radius of the drift's Jacobian, over time */
    bool has_singular_end; /* the drift is not finite there, so the times approach it */
} und_drift_probe_result;

/* Fails if the particles diverge, or need more than `max_step_count` steps. The result is allocated
 * in setup->arena. */
bool und_probe_drift(const und_sampler *sampler, double tolerance, size_t max_step_count,
                     und_noise_key key, const und_setup *setup, und_drift_probe_result *result);

#endif
