/* Reads an untrusted HDF5 file. Main thread only. */
#ifndef UND_HDF5_READER_H
#define UND_HDF5_READER_H

#include "lib/core/private_export.h"
#include "lib/hdf5/handles.h"
#include <undiffuse/hdf5.h>

typedef struct und_hdf5_file {
    hid_t file;
    const char *path; /* for messages */
} und_hdf5_file;

/* The file stays open as long as the arena. */
UND_PRIVATE_API und_hdf5_file *und_hdf5_file_open(const char *path, und_arena *arena,
                                                  und_error *error);

/* Fails with UND_BAD_INPUT and HDF5's error message. Always returns false. */
UND_PRIVATE_API bool und_hdf5_file_report_error(const und_hdf5_file *source, const char *object,
                                                und_error *error);

/* Opens a group or dataset; returns a negative handle on failure. Rejects external links, and
 * datasets with external or virtual storage. */
UND_PRIVATE_API hid_t und_hdf5_file_open_object(const und_hdf5_file *source, const char *name,
                                                und_error *error);

/* Sets the rank, shape and count of an open dataset. */
UND_PRIVATE_API bool und_hdf5_file_read_shape(const und_hdf5_file *source, const char *name,
                                              hid_t dataset, und_hdf5_array *array,
                                              und_error *error);

/* Reads `extent[i]` elements from `first[i]` along each axis of a dataset of numbers; all of it if
 * both are nullptr. Rejects sizes that memory, or the file itself, could not hold. */
UND_PRIVATE_API bool und_hdf5_file_read_numbers(const und_hdf5_file *source, const char *name,
                                                const size_t *first, const size_t *extent,
                                                und_arena *arena, und_hdf5_array *array,
                                                und_error *error);

#endif
