/* Builds the tensor descriptions of a layer and of a network. */
#ifndef UND_NN_TENSORS_H
#define UND_NN_TENSORS_H

#include "lib/core/private_export.h"

#include <undiffuse/nn.h>

/* Sets the rank and count of `tensor`, and its strides if they are all zero. */
void und_tensor_resolve_layout(und_tensor *tensor);

/* The index in the weight vector of the element with row-major index `element`. */
UND_PRIVATE_API size_t und_tensor_get_offset(const und_tensor *tensor, size_t element);

/* Replaces layer->tensors with a resolved and validated copy, or with one flat tensor if the layer
 * describes none. */
void und_layer_resolve_tensors(und_network *network, und_layer *layer);

/* Names `layer` "readout" unless another layer has that name, and returns it. */
const und_layer *und_name_readout_layer(und_network *network, const und_layer *layer);

/* Sets network->tensors. An invalid or duplicate name is a graph error. */
void und_network_collect_tensors(und_network *network);

#endif
