/* The elements of one output that an expectation applies to. */
#ifndef UND_EXPERIMENT_OUTPUT_SLICE_H
#define UND_EXPERIMENT_OUTPUT_SLICE_H

#include "app/experiment/schema.h"
#include "app/results/writer.h"

typedef struct und_expectation {
    const und_node *output, *node;
    und_expectation_config config;
} und_expectation;

/* A hyperslab of the array whose axes are the sweep's followed by the output's, at one sweep point.
 */
typedef struct und_output_slice {
    const und_output *output; /* nullptr if `at` excludes this point */
    size_t sweep_rank, rank;
    const und_axis *axes[2 * UND_MAX_RANK];
    size_t first[2 * UND_MAX_RANK], extent[2 * UND_MAX_RANK];
    size_t count;       /* of the elements at this point */
    size_t first_value; /* where this point's values start in the expectation's list */
} und_output_slice;

bool und_output_slice_select(const und_expectation *expectation, const und_sweep_layout *layout,
                             size_t point, und_arena *arena, und_output_slice *slice,
                             und_error *error);

/* The offset in the point's output of the selected element with index `element`. */
size_t und_output_slice_get_offset(const und_output_slice *slice, size_t element);
/* That element's coordinates, such as " at steps=30, time=3"; empty if every axis has length 1. */
const char *und_output_slice_describe(const und_output_slice *slice, size_t element,
                                      und_arena *arena);

#endif
