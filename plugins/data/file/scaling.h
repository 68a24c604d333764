/* Conversion of file values from original units to normalized units. */
#ifndef UND_DATA_FILE_SCALING_H
#define UND_DATA_FILE_SCALING_H

#include "data/file/dataset.h"

enum { BINARIZE_BY_THRESHOLD, BINARIZE_BY_SAMPLING };

typedef struct scaling_options {
    bool standardize, dequantize, binarize;
    int binarize_by;
    size_t symbol_count; /* UND_UNSET unless the data is categorical */
} scaling_options;

/* Restores the stored samples of PNG files of fewer than 8 bits, where they are bits or symbols. */
void und_file_restore_png_samples(const scaling_options *options, file_list *list);

/* Resolves the defaults in `options`, and stores the resulting scaling in `set` and `data`. */
bool und_example_set_configure_scaling(const und_setup *setup, scaling_options *options,
                                       example_set *set, und_data *data);

#endif
