/* Reads the values of one dataset of a result file. */
#ifndef UND_RESULTS_DATASET_READER_H
#define UND_RESULTS_DATASET_READER_H

#include "app/results/group_info.h"

/* Reads `extent[i]` elements from `first[i]` along each axis, or all if both are nullptr. A labeled
 * axis reads as 0, 1, 2 and so on. */
const double *und_result_reader_read_values(const und_result_reader *reader,
                                            const und_dataset_info *dataset_info,
                                            const size_t *first, const size_t *extent,
                                            und_arena *arena, und_error *error);

/* Reads one sweep point of a dataset; sets the shape, count and values of `result`. */
bool und_result_reader_read_point(const und_result_reader *reader,
                                  const und_dataset_info *dataset_info, size_t point,
                                  und_arena *arena, und_result *result, und_error *error);

#endif
