#include "app/sampler/row_spacing.h"

#include <gsl/gsl_sort.h>
#include <math.h>

enum { MAX_VALUES = 1 << 14, MIN_ROWS = 16 };

double und_data_find_min_value_spacing(const und_data *data, double threshold)
{
    const size_t dim = data->dim;
    const size_t count = und_smaller(data->count, und_larger(MAX_VALUES / dim, MIN_ROWS));
    und_arena *arena = und_arena_new();
    double *rows = und_take(arena, count * dim, sizeof *rows);
    for (size_t k = 0; k < count; k++)
        data->read(data->self, k * data->count / count, nullptr, rows + k * dim);
    double spacing = INFINITY;
    for (size_t column = 0; column < dim; column++) {
        gsl_sort(rows + column, dim, count);
        for (size_t i = dim + column; i < count * dim; i += dim)
            if (rows[i] - rows[i - dim] > threshold)
                spacing = fmin(spacing, rows[i] - rows[i - dim]);
    }
    und_arena_free(arena);
    return spacing;
}
