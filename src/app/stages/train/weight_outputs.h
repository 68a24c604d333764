/* The outputs from which the `trained` model rebuilds a network. Its architecture and process are
 * in the stage's settings. */
#ifndef UND_STAGES_TRAIN_WEIGHT_OUTPUTS_H
#define UND_STAGES_TRAIN_WEIGHT_OUTPUTS_H

#include "app/stages/stage.h"

typedef struct und_network_outputs {
    und_output **tensors; /* [network->tensor_count] */
    und_output *base, *mean, *std, *shift, *scale;
} und_network_outputs;

/* Both functions use the network of the stage's model. */
und_network_outputs und_network_outputs_declare(und_stage *stage);
bool und_network_outputs_write(const und_network_outputs *stored, und_stage *stage);

#endif
