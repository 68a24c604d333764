/* Reads a group of outputs, such as the tensors in STAGE/weights. */
#ifndef UND_RESULTS_OUTPUT_GROUP_H
#define UND_RESULTS_OUTPUT_GROUP_H

#include "app/results/group_info.h"

/* Appends the datasets of the subgroup `name` of `parent` to result->members, each at the sweep
 * point `point`. Does nothing if `parent` is nullptr or has no such subgroup. */
bool und_output_group_read(const und_result_reader *reader, const und_group_info *parent,
                           const char *name, size_t point, und_arena *arena, und_result *result,
                           und_error *error);

#endif
