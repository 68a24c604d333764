/* The attributes with which netCDF and MATLAB change the meaning of an HDF5 dataset. */
#ifndef UND_HDF5_CONVENTIONS_H
#define UND_HDF5_CONVENTIONS_H

#include "lib/hdf5/reader.h"

/* Rejects the MATLAB variable that contains `name` unless it is a dense numeric array. */
bool und_hdf5_check_matlab_variable(const und_hdf5_file *source, const char *name, und_arena *arena,
                                    und_error *error);

/* Converts `array`, the stored contents of the dataset `name`, to the values that it represents. */
bool und_hdf5_apply_conventions(const und_hdf5_file *source, const char *name,
                                und_hdf5_array *array, und_error *error);

#endif
