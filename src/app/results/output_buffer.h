/* Outputs held in memory, for a rank or thread that cannot write to the result file. */
#ifndef UND_RESULTS_OUTPUT_BUFFER_H
#define UND_RESULTS_OUTPUT_BUFFER_H

#include "app/results/output_spec.h"

/* Written values are stored in memory if `keep_values` is set, and otherwise discarded. */
void und_outputs_redirect_to_memory(und_outputs *outputs, bool keep_values);
double *und_output_get_memory_buffer(const und_output *output);

/* Stores the block of `extent[i]` elements from index `first[i]` along each axis. */
void und_output_buffer_store_block(const und_output *output, const size_t *first,
                                   const size_t *extent, const double *values);

#endif
