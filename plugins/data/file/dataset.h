/* The loaded files as one set of examples, which are split, cropped and normalized when read. */
#ifndef UND_DATA_FILE_DATASET_H
#define UND_DATA_FILE_DATASET_H

#include "data/file/load.h"

typedef struct example_set {
    file_list files;
    size_t *start_indices; /* [files.count]: index of each file's first example */
    size_t *order;         /* example index of each row; nullptr for the identity */
    size_t count;          /* number of training rows */
    double strip_fraction; /* held-out fraction of each image's height; 0 if splitting by example */
    size_t dim;
    und_image_shape image;
    bool cropped;
    double dither_width;        /* of the dequantization noise, in original units */
    const double *shift, *gain; /* [dim]: normalized = (original - shift) * gain */
} example_set;

/* A file and the index of an example in it. */
typedef struct example_location {
    const file_data *file;
    size_t index;
} example_location;

void und_example_set_build_index(example_set *set, und_arena *arena);
/* Holds out `test_count` examples, sampled uniformly with a fixed seed. */
void und_example_set_hold_out(example_set *set, size_t test_count, und_arena *arena);
/* Returns the number of held-out pixel rows at the bottom of each image in `images`. */
size_t und_example_set_count_strip_rows(const example_set *set, const file_data *images);

example_location und_example_set_locate_row(const example_set *set, size_t row);
int32_t und_example_set_read_row(const void *self, size_t row, const und_noise *noise, double *x);

#endif
