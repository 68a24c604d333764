/* The code length that corresponds to a log-density. */
#ifndef UND_STAGES_BITS_PER_DIM_H
#define UND_STAGES_BITS_PER_DIM_H

#include "lib/numerics/moments.h"

/* Converts a mean log-density in original units to bits per dimension, for values quantized in
 * steps of `quantum`. */
und_estimate und_compute_bits_per_dim(und_estimate log_density, size_t dim, double quantum);

#endif
