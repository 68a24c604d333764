/* Reads result files with the HDF5 library directly, independently of the program's reader. */
#ifndef TESTS_HARNESS_HDF5_READER_H
#define TESTS_HARNESS_HDF5_READER_H

#include "harness/assertions.h"

#include <hdf5.h>

typedef struct dataset {
    size_t rank, shape[H5S_MAX_RANK], count;
    const double *values;
} dataset;

/* Opens `file` read-only. The caller closes it with H5Fclose. */
hid_t open_result_file(const char *file);
dataset read_file_dataset(const char *file, const char *path);

/* These read test.h5. */
dataset read_dataset(const char *path);
double read_last_value(const char *path);
bool has_dataset(const char *path);
const char *read_attribute(const char *object, const char *key);

#endif
