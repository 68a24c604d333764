/* Multi-head self-attention, over the pixels of an image or the tokens of a sequence. */
#ifndef UNDIFFUSE_ATTENTION_H
#define UNDIFFUSE_ATTENTION_H

#include <undiffuse/nn.h>

/* The three inputs have one shape. Head h has channels h * d to (h + 1) * d - 1, where d is the
 * channel count divided by head_count. */
typedef struct und_attention_shape {
    const und_layer *query, *key, *value;
    size_t head_count;
    /* 0 for images, whose pixels are the tokens. Otherwise rows are channels, and each run of this
     * many lanes is one sequence; see sequence_layers.h. */
    size_t sequence_length;
    /* If positive, channels i and i + d / 2 of each query and key are rotated by the angle
     * token index * rotary_base^(-2 i / d) (Su et al. 2021). */
    double rotary_base;
} und_attention_shape;

/* softmax(query . key / sqrt(d)) value for each head, without a causal mask. It has no weights, and
 * its memory is linear in the token count. */
UND_API const und_layer *und_attend(und_network *network, und_attention_shape shape);

#endif
