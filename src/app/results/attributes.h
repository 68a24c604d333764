/* Reads attributes and labels. */
#ifndef UND_RESULTS_ATTRIBUTES_H
#define UND_RESULTS_ATTRIBUTES_H

#include "app/results/group_info.h"
#include "lib/hdf5/reader.h"

/* Reads the attributes of an open group or dataset into `info`, skipping all but strings and
 * numbers. */
bool und_read_attributes(hid_t object, und_arena *arena, und_group_info *info);

/* The `count` strings of an open dataset, or nullptr. */
const char *const *und_read_labels(const und_hdf5_file *hdf5_file, hid_t dataset, size_t count,
                                   und_arena *arena);

#endif
