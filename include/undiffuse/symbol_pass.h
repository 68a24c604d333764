/* Differentiable calls of a network of the kind UND_LOGITS_OUTPUT, for training. The softmax of its
 * output is the leave-one-out posterior mu of categorical.h. Passes are allocated in the tile's
 * scratch arena, and may run on any thread. */
#ifndef UNDIFFUSE_SYMBOL_PASS_H
#define UNDIFFUSE_SYMBOL_PASS_H

#include <undiffuse/categorical.h>
#include <undiffuse/parameterization.h>

typedef struct und_symbol_pass {
    const und_network *network;
    const und_tile *tile;
    und_pass *passes; /* one for each group of lanes */
} und_symbol_pass;

/* Fills query->probabilities[dim][K][width], for these weights and at the tile's times. */
UND_API und_symbol_pass und_symbol_forward(const und_network *network, const und_tile *tile,
                                           const float *weights, const und_symbol_query *query,
                                           bool differentiable);
/* Adds to weight_gradient, given logit_gradient[dim][K][width], whose padding lanes are ignored. */
UND_API void und_symbol_backward(const und_symbol_pass *pass, const float *logit_gradient,
                                 float *weight_gradient);

#endif
