/* Reads numeric arrays from untrusted HDF5 files. External links and storage are rejected. */
#ifndef UNDIFFUSE_HDF5_H
#define UNDIFFUSE_HDF5_H

#include <undiffuse/setup.h>

typedef struct und_hdf5_array {
    size_t rank, shape[UND_MAX_RANK], count;
    double *values;
    size_t integer_bytes; /* the size of the stored integer type; 0 for floating point */
    bool column_major;    /* the first axis varies fastest, as in a MATLAB array */
} und_hdf5_array;

/* Main thread. `dataset` is a path in the file, or nullptr if the file holds just one array.
 * netCDF's packed values are unpacked, and its fill values become NaN. */
UND_API bool und_hdf5_read(const char *path, const char *dataset, und_arena *arena,
                           und_hdf5_array *array, und_error *error);

#endif
