/* Networks for sequences of symbols. In their passes a row is a channel and a lane is a token: each
 * run of network->sequence_length lanes is one sequence, and tile->count counts tokens. So
 * und_dense acts on each token, und_normalise with one group is layer normalization, and one
 * sequence is enough to fill a matrix product. `state` is one row of symbols, and the output layer
 * has one row for each symbol. */
#ifndef UNDIFFUSE_SEQUENCE_LAYERS_H
#define UNDIFFUSE_SEQUENCE_LAYERS_H

#include <undiffuse/attention.h>

/* Like und_network_new, for a backbone of these layers. Rejects a process that is not categorical
 * in continuous time. network->time is nullptr if the prediction does not depend on the time. */
UND_API und_network *und_sequence_network_new(und_network_settings *settings,
                                              const und_setup *setup, und_model *model);

/* The sum of a learned vector for each token's symbol and one for its position. Its tensors are
 * `symbols` [symbol][channel], which includes the mask, and `positions` [channel][position]. */
UND_API const und_layer *und_embed_tokens(und_network *network, size_t channel_count);

typedef struct und_projection_shape {
    size_t rows;
    const und_layer *addend; /* optional, with the rows of the output */
    und_activation activation;
    bool has_bias;
    bool starts_at_zero; /* the weights are initialized to zero */
} und_projection_shape;

/* activation(weight x + bias + addend) for each token. Unlike und_dense, it gives the same bits at
 * every lane and tile width. Its tensors are `weight` [out][in] and `bias` [out]. */
UND_API const und_layer *und_project_tokens(und_network *network, const und_layer *x,
                                            und_projection_shape shape);

enum { UND_MAX_KERNEL_SIZE = 31 };
/* A centered convolution along the sequence for each channel, with zero padding. kernel_size is
 * odd. Its tensor `weight` [channel][kernel_size] is added to the identity kernel. */
UND_API const und_layer *und_convolve_tokens(und_network *network, const und_layer *x,
                                             size_t kernel_size);

#endif
