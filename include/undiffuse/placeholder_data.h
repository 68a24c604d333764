/* Data that gives a pretrained model's shape and scale, but has no examples or distribution. */
#ifndef UNDIFFUSE_PLACEHOLDER_DATA_H
#define UNDIFFUSE_PLACEHOLDER_DATA_H

#include <undiffuse/data.h>

/* Requires data->dim. Sets the moments of N(0, I), which is then the matched prior of a
 * variance-preserving process, and a `draw` that fails. */
UND_API void und_data_init_placeholder(und_data *data, und_arena *arena);
UND_API bool und_data_is_placeholder(const und_data *data);

#endif
