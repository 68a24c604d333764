/* Writes the values of the running sweep point's outputs. */
#ifndef UND_RESULTS_DATASET_WRITER_H
#define UND_RESULTS_DATASET_WRITER_H

#include "app/results/output_spec.h"

/* Only on the thread that runs the point. `values` is row-major, in the output's shape. */
bool und_output_write(und_output *output, const double *values, und_error *error);
/* The same for indices [first, first + count) of one axis, and all of the others. */
bool und_output_write_slab(und_output *output, size_t axis, size_t first, size_t count,
                           const double *values, und_error *error);
/* `exact` is ignored if the estimate has none. */
bool und_write_estimate(und_estimate_outputs estimate, const double *values, const double *se,
                        const double *exact, und_error *error);

#endif
