/* A parameterization turns a backbone into a model. It scales the state and the time for the
 * backbone, and interprets the backbone's output as a denoiser or as a reverse kernel. Each is one
 * value of the `output` key. */
#ifndef UND_NN_PARAMETERIZATIONS_PARAMETERIZATION_H
#define UND_NN_PARAMETERIZATIONS_PARAMETERIZATION_H

#include <undiffuse/parameterization.h>

typedef struct und_head {
    const void *self;
    und_output_kind output_kind;
    bool (*supports_process)(const und_process *process);
    const char *requirement; /* completes "... requires", for an unsupported process */
    /* Sets network->output_count and the model's callbacks, whose `self` is the network. */
    bool (*attach)(und_network *network, const und_setup *setup, und_model *model);
    /* Optional: replaces the preconditioning of und_denoiser_forward. */
    und_denoiser_pass (*forward_denoiser)(const und_network *network, const und_tile *tile,
                                          const float *weights, const und_query *query,
                                          bool differentiable);
    /* If positive, the model evaluates a tile in passes of at most this many lanes. */
    size_t evaluation_width;
} und_parameterization;

/* The choices of the `output` key, in order of preference; terminated by nullptr. */
extern const char *const und_parameterization_names[];
/* `index` is into the names. */
const und_parameterization *und_parameterization_get(int index);

#endif
