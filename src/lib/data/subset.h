/* The training sets of the `size` key. */
#ifndef UND_DATA_SUBSET_H
#define UND_DATA_SUBSET_H

#include "lib/core/private_export.h"
#include <undiffuse/data.h>

/* Replaces *data with a fixed training set of `size` of its examples, a prefix of any larger one.
 */
UND_PRIVATE_API bool und_data_select_subset(und_data *data, size_t size, const und_setup *setup);

#endif
