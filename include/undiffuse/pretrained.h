/* Networks trained on a variance-preserving chain by another program. The backbone's input is x
 * itself, its `phase` is the step index from 0, and its output is the prediction itself. */
#ifndef UNDIFFUSE_PRETRAINED_H
#define UNDIFFUSE_PRETRAINED_H

#include <undiffuse/nn.h>

typedef enum und_pretrained_output {
    UND_PRETRAINED_NOISE,
    UND_PRETRAINED_CLEAN,
    UND_PRETRAINED_V, /* alpha z - sigma x_0 */
} und_pretrained_output;

typedef struct und_pretrained_schedule {
    und_pretrained_output output;
    size_t step_count;
    const double *beta; /* [step_count], each in (0, 1) */
} und_pretrained_schedule;

/* Like und_image_network_new. setup->process must be the schedule's chain, or a variance-preserving
 * SDE, whose noise level is mapped to a fractional step index. The layers must accept a pass of any
 * width, as those of channels_last.h do. */
UND_API und_network *und_pretrained_network_new(und_pretrained_schedule schedule,
                                                const und_setup *setup, und_model *model);

/* The maximum lane count of a pass when any network is evaluated as a model. */
UND_API size_t und_network_get_evaluation_width(const und_network *network);

#endif
