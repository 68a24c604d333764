/* Creating a data component as an experiment would, and reading it. */
#ifndef TESTS_HARNESS_DATA_H
#define TESTS_HARNESS_DATA_H

#include "harness/assertions.h"

#include <undiffuse/data.h>

/* `yaml` specifies a data component. Its paths are relative to the test directory. */
bool try_create_data(const char *yaml, und_data *data, und_error *error);
/* Aborts the test if `yaml` is rejected. */
const und_data *create_data(const char *yaml);
/* The same, as a guide creates its observations: a missing value is NaN. */
const und_data *create_data_with_missing_values(const char *yaml);
void check_data_rejected(const char *yaml, const char *expected_message);

/* Returns one stored row, [dim], in original units. `label` may be nullptr. */
const double *read_original_row(const und_data *data, size_t row, int32_t *label);

typedef struct sample_tile {
    und_tile tile;
    double *x; /* [dim][tile.width], in normalized units */
} sample_tile;

/* `fill_tile` is und_data_draw, und_data_take or und_data_take_held_out. */
sample_tile sample_data(void (*fill_tile)(const und_data *, und_tile *, double *),
                        const und_data *data, size_t width);

#endif
