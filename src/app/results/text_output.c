#include "app/results/text_output.h"

#include "app/results/open_dataset.h"

#include <string.h>

enum { VALUES_PER_BLOCK = 1 << 16 };

/* Returns the file space of `count` rows of the output's sweep point. */
static hid_t select_rows(const und_output *output, size_t first, size_t count)
{
    const und_open_dataset *dataset = output->dataset;
    hsize_t start[UND_MAX_RANK] = {}, extent[UND_MAX_RANK] = {};
    for (size_t i = 0; i < dataset->sweep_rank + output->rank; i++) {
        start[i] = i < dataset->sweep_rank ? dataset->indices[i] : 0;
        extent[i] = i < dataset->sweep_rank ? 1 : output->shape[i - dataset->sweep_rank];
    }
    start[dataset->sweep_rank] = first;
    extent[dataset->sweep_rank] = count;
    hid_t space = H5Dget_space(dataset->handle);
    H5Sselect_hyperslab(space, H5S_SELECT_SET, start, nullptr, extent, nullptr);
    return space;
}

/* A value that was never written has no text. */
static const char *get_label(const und_axis *symbols, double value)
{
    return value >= 0 && value < (double)symbols->length ? symbols->labels[(size_t)value] : "";
}

static bool derive_rows(const und_output *text, const und_output *samples, const und_axis *symbols,
                        size_t first, hsize_t count, und_arena *arena)
{
    const size_t length = samples->shape[1];
    const hsize_t value_count = count * length;
    double *values = und_take(arena, value_count, sizeof *values);
    char **strings = (char **)und_take(arena, count, sizeof *strings);
    UND_SCOPED hid_t value_space = H5Screate_simple(1, &value_count, nullptr);
    UND_SCOPED hid_t source = select_rows(samples, first, count);
    if (H5Dread(samples->dataset->handle, H5T_NATIVE_DOUBLE, value_space, source, H5P_DEFAULT,
                values) < 0)
        return false;
    for (size_t row = 0; row < count; row++, values += length) {
        size_t size = 1;
        for (size_t i = 0; i < length; i++)
            size += strlen(get_label(symbols, values[i]));
        char *end = strings[row] = und_alloc(arena, size, 1);
        for (size_t i = 0; i < length; i++)
            end = stpcpy(end, get_label(symbols, values[i]));
    }
    UND_SCOPED hid_t type = und_h5_create_string_type();
    UND_SCOPED hid_t string_space = H5Screate_simple(1, &count, nullptr);
    UND_SCOPED hid_t target = select_rows(text, first, count);
    return H5Dwrite(text->dataset->handle, type, string_space, target, H5P_DEFAULT,
                    (const void *)strings) >= 0;
}

bool und_text_output_derive(const und_output *text, const und_output *samples,
                            const und_axis *symbols)
{
    const size_t block_size = und_divide_up(VALUES_PER_BLOCK, samples->shape[1]);
    bool succeeded = true;
    for (size_t first = 0; succeeded && first < text->count; first += block_size) {
        und_arena *scratch = und_arena_new();
        succeeded = derive_rows(text, samples, symbols, first,
                                und_smaller(block_size, text->count - first), scratch);
        und_arena_free(scratch);
    }
    return succeeded;
}
