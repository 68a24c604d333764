/* All state that persists between training iterations, and its form in a checkpoint. */
#ifndef UND_STAGES_TRAIN_TRAINING_STATE_H
#define UND_STAGES_TRAIN_TRAINING_STATE_H

#include "app/executor/journal.h"
#include "lib/numerics/moments.h"
#include <undiffuse/nn.h>

enum { UND_MAX_VALIDATIONS = 16 };
typedef enum und_training_array {
    UND_TRAINING_WEIGHTS,
    UND_TRAINING_AVERAGE,
    UND_TRAINING_MOMENTUM,
    UND_TRAINING_MEAN_SQUARE,
    UND_TRAINING_BEST_WEIGHTS,
    UND_TRAINING_ARRAY_COUNT
} und_training_array;

typedef struct und_training_state {
    const und_network *network;
    size_t parameter_count; /* the network's weights, followed by the objective's parameters */
    size_t iteration_count;

    float *arrays[UND_TRAINING_ARRAY_COUNT]; /* each [parameter_count] */
    double *losses;                          /* [iteration_count] */
    double mean_gradient_norm;
    size_t completed_validation_count, best_validation;
    und_estimate validation_losses[UND_MAX_VALIDATIONS];
} und_training_state;

/* The arrays are zero, and the losses NaN. */
und_training_state *und_training_state_new(const und_network *network, size_t parameter_count,
                                           size_t iteration_count, und_arena *arena);
double und_training_state_estimate_bytes(size_t parameter_count, size_t iteration_count);

und_state_codec und_training_state_get_codec(und_training_state *state);

#endif
