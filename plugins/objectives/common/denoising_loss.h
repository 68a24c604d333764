/* The regression that score matching and flow matching share. The errors of the score, the noise
 * and the velocity are all multiples of the denoiser's, so each loss is
 *
 *     sum over i of (weight + relative_weight / std_i^2) (D_i(alpha x + sigma z) - x_i)^2
 *
 * at a time drawn uniformly from a table. */
#ifndef UND_OBJECTIVES_COMMON_DENOISING_LOSS_H
#define UND_OBJECTIVES_COMMON_DENOISING_LOSS_H

#include <undiffuse/objective.h>

typedef struct training_time {
    und_instant at;
    double weight, relative_weight;
} training_time;

typedef struct denoising_loss {
    size_t count;
    training_time *times;
} denoising_loss;

/* For `prepare`: makes this regression the objective's `self` and its loss. The time table holds a
 * chain's steps, or otherwise evenly spaced times; the caller sets the weights and may change the
 * times. */
denoising_loss *create_denoising_loss(const und_setup *setup, und_objective *objective);

#endif
