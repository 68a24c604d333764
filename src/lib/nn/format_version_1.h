/* The migration of weights from format version 1, which stored them as one padded vector. */
#ifndef UND_NN_FORMAT_VERSION_1_H
#define UND_NN_FORMAT_VERSION_1_H

#include "lib/core/private_export.h"

#include <undiffuse/nn.h>

/* The length of a finished network's weight vector in version 1. */
UND_PRIVATE_API size_t und_version_1_count_weights(const und_network *network);

/* Converts stored[und_version_1_count_weights] to converted[network->weight_count], whose padding
 * is set to zero. Values are only moved, so it also converts an optimizer's moments. */
UND_PRIVATE_API void und_version_1_convert_weights(const und_network *network, const float *stored,
                                                   float *converted);

/* Checks the length of `stored`, and sets network->weights unless stored->values is nullptr. */
bool und_version_1_load_weights(und_network *network, const und_result *stored, und_error *error);

#endif
