#include "data/file/dataset.h"

#include <math.h>

enum { DRAW_DITHER = UND_DRAW_DATA, DRAW_CROP };

void und_example_set_build_index(example_set *set, und_arena *arena)
{
    set->start_indices = und_alloc(arena, set->files.count, sizeof *set->start_indices);
    for (size_t k = 1; k < set->files.count; k++)
        set->start_indices[k] = set->start_indices[k - 1] + set->files.items[k - 1].count;
}

/* Held-out rows are stored in sampling order, so any prefix of them is also a uniform sample. */
void und_example_set_hold_out(example_set *set, size_t test_count, und_arena *arena)
{
    const size_t example_count = set->files.example_count;
    und_arena *scratch = und_arena_new();
    double *u = und_take(scratch, test_count, sizeof *u);
    bool *is_held_out = und_alloc(scratch, example_count, sizeof *is_held_out);
    const und_noise split_noise = {.key = und_noise_key_for(0, "/split")};
    und_particle_uniforms(&split_noise, UND_DRAW_DATA, test_count, u);

    size_t *order = und_take(arena, example_count, sizeof *order);
    for (size_t i = 0; i < example_count; i++)
        order[i] = i;
    for (size_t k = 0; k < test_count; k++) { /* Fisher-Yates, from the end */
        size_t last = example_count - 1 - k;
        size_t swap_index = (size_t)(u[k] * (double)(last + 1));
        size_t example = order[swap_index];
        order[swap_index] = order[last];
        order[last] = example;
        is_held_out[example] = true;
    }
    set->count = 0;
    for (size_t i = 0; i < example_count; i++)
        if (!is_held_out[i])
            order[set->count++] = i;
    set->order = order;
    und_arena_free(scratch);
}

size_t und_example_set_count_strip_rows(const example_set *set, const file_data *images)
{
    return (size_t)round(set->strip_fraction * (double)images->image.rows);
}

example_location und_example_set_locate_row(const example_set *set, size_t row)
{
    size_t example = set->order ? set->order[row] : row % set->files.example_count;
    size_t low = 0;
    for (size_t high = set->files.count; high - low > 1;) {
        size_t middle = (low + high) / 2;
        if (set->start_indices[middle] <= example)
            low = middle;
        else
            high = middle;
    }
    return (example_location){&set->files.items[low], example - set->start_indices[low]};
}

/* Writes `count` normalized values to x + output_offset. On entry, x holds the uniform variates for
 * dequantization. */
UND_INLINE void normalize_values(const example_set *set, const file_data *file,
                                 size_t source_offset, size_t output_offset, size_t count,
                                 double *restrict x)
{
    const double dither_width = set->dither_width;
    const double *shift = set->shift + output_offset;
    const double *gain = set->gain + output_offset;
    x += output_offset;
    if (file->bytes)
        for (size_t i = 0; i < count; i++)
            x[i] =
                (file->bytes[source_offset + i] - shift[i] + dither_width * (x[i] - 0.5)) * gain[i];
    else
        for (size_t i = 0; i < count; i++)
            x[i] = (file->values[source_offset + i] - shift[i] + dither_width * (x[i] - 0.5)) *
                   gain[i];
}

/* Returns the offset of the crop in the image's first channel: uniformly random, or centered if
 * `noise` is nullptr. */
static size_t compute_crop_offset(const example_set *set, const file_data *images, bool is_held_out,
                                  const und_noise *noise)
{
    double u[2] = {0.5, 0.5};
    if (noise && set->cropped)
        und_particle_uniforms(noise, DRAW_CROP, 2, u);
    const size_t strip_rows = und_example_set_count_strip_rows(set, images);
    const size_t training_rows = images->image.rows - strip_rows;
    const bool in_strip = strip_rows && is_held_out;
    size_t top =
        (size_t)(u[0] * (double)((in_strip ? strip_rows : training_rows) - set->image.rows + 1));
    size_t left = (size_t)(u[1] * (double)(images->image.columns - set->image.columns + 1));
    return (top + (in_strip ? training_rows : 0)) * images->image.columns + left;
}

UND_VECTORISED static void read_example(const example_set *set, example_location example,
                                        size_t crop_offset, double *x)
{
    const file_data *file = example.file;
    const size_t start = example.index * file->dim + crop_offset;
    if (file->dim == set->dim && file->image.channels == set->image.channels) {
        normalize_values(set, file, start, 0, set->dim, x);
        return;
    }
    /* A grayscale image in a color set is replicated to every channel. */
    const size_t channel_stride =
        file->image.channels > 1 ? file->image.rows * file->image.columns : 0;
    for (size_t channel = 0, output_offset = 0; channel < set->image.channels; channel++)
        for (size_t row = 0; row < set->image.rows; row++, output_offset += set->image.columns)
            normalize_values(set, file,
                             start + channel * channel_stride + row * file->image.columns,
                             output_offset, set->image.columns, x);
}

int32_t und_example_set_read_row(const void *self, size_t row, const und_noise *noise, double *x)
{
    const example_set *set = self;
    const example_location example = und_example_set_locate_row(set, row);
    if (noise && set->dither_width > 0)
        und_particle_uniforms(noise, DRAW_DITHER, set->dim, x);
    else
        und_fill(set->dim, 0.5, x);
    size_t crop_offset =
        set->cropped ? compute_crop_offset(set, example.file, row >= set->count, noise) : 0;
    read_example(set, example, crop_offset, x);
    return example.file->labels ? example.file->labels[example.index] : UND_NO_LABEL;
}
