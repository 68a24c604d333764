/* Conversion of the arrays in IDX, .npy and HDF5 files to examples. */
#ifndef UND_DATA_FILE_FORMATS_ARRAY_H
#define UND_DATA_FILE_FORMATS_ARRAY_H

#include "data/file/reader.h"

enum { MAX_ARRAY_RANK = 4 };

/* The values are NumPy's dtype kind codes. */
typedef enum element_kind {
    ELEMENT_UNKNOWN = 0,
    ELEMENT_FLOAT = 'f',
    ELEMENT_SIGNED = 'i',
    ELEMENT_UNSIGNED = 'u'
} element_kind;

typedef struct stored_array {
    size_t rank, shape[UND_MAX_RANK];
    element_kind kind;
    size_t element_size;
    bool big_endian, column_major;
    file_buffer elements; /* must match the shape exactly */
} stored_array;

/* Ranks 1 and 2 are tables, with an example in each row; ranks 3 and 4 are images. */
bool und_file_read_array(const read_context *context, const stored_array *array, file_data *out);

#endif
