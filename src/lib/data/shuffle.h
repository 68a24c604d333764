/* A fixed pseudorandom order of rows, since a file may be sorted. */
#ifndef UND_DATA_SHUFFLE_H
#define UND_DATA_SHUFFLE_H

#include "lib/core/private_export.h"

#include <undiffuse/data.h>

/* Returns a permutation of 0 to count - 1 that depends only on `count`. */
const size_t *und_create_permutation(size_t count, und_arena *arena);

/* Returns `data`, a finite set without held-out rows, with held_out_count of its rows held out. */
UND_PRIVATE_API const und_data *und_data_hold_out_rows(const und_data *data, size_t held_out_count,
                                                       und_arena *arena);

#endif
