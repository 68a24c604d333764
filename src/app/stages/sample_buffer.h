/* Keeps the final states of an ensemble in memory, for the statistics that cannot be streamed. */
#ifndef UND_STAGES_SAMPLE_BUFFER_H
#define UND_STAGES_SAMPLE_BUFFER_H

#include "app/executor/ensemble.h"

#include <undiffuse/sample.h>

/* Returns how many of an ensemble's particles to buffer, given the memory limits. */
size_t und_sample_get_buffer_size(size_t particle_count, size_t dim);

/* Adds an in-memory output for the first `count` particles; records x[dim][width] in it; and
 * returns its contents after the run. */
size_t und_sample_add_output(und_ensemble *ensemble, size_t count);
void und_sample_record_tile(und_tile_context *context, size_t output_index, const double *x);
und_sample und_sample_get_recorded(const und_ensemble *ensemble, size_t output_index);

#endif
