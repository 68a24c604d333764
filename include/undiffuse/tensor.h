/* A network's weights as named tensors. In memory the weights are one padded vector, whose layout
 * may change between versions; files hold the tensors, which have no padding. */
#ifndef UNDIFFUSE_TENSOR_H
#define UNDIFFUSE_TENSOR_H

#include <undiffuse/setup.h>

typedef struct und_network und_network;

enum { UND_MAX_TENSOR_RANK = 4 };

/* A strided view of a layer's weights:
 *
 *     tensor[i][j] = base + weights[offset + i * strides[0] + j * strides[1]]
 *
 * `shape` ends at its first zero. If all `strides` are zero, the view is contiguous and row-major.
 */
typedef struct und_tensor {
    const char *name; /* letters, digits, underscores and dots */
    size_t shape[UND_MAX_TENSOR_RANK];
    size_t offset, strides[UND_MAX_TENSOR_RANK];
    double base; /* the value that a weight of zero represents, such as 1 for a gain */

    size_t rank, count; /* set by und_add_layer */
} und_tensor;

/* Copy between the view of `weights` and the row-major values[tensor->count]. */
UND_API void und_tensor_read(const und_tensor *tensor, const float *weights, double *values);
UND_API void und_tensor_write(const und_tensor *tensor, const double *values, float *weights);

/* Sets the weights of a finished network from the members of `stored`, which must have exactly the
 * names and shapes of network->tensors. If their values are nullptr, as in a dry run, it only
 * checks them. `stored` may also be the flat vector of a file in format version 1. */
UND_API bool und_network_load_weights(und_network *network, const und_result *stored,
                                      und_error *error);

#endif
