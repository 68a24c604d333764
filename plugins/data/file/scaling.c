#include "data/file/scaling.h"

#include <limits.h>
#include <math.h>
#include <string.h>

enum { BYTE_LEVEL_COUNT = UINT8_MAX + 1, MIN_COARSE_LEVELS = 4, SAMPLING_BLOCK_SIZE = 4096 };

static constexpr double float_level_tolerance =
    1e-4; /* in levels, for floats converted from bytes */

typedef struct quantization {
    double quantum;     /* level spacing, or 0 if the values are not quantized */
    double white_level; /* for 8-bit data; otherwise 0 */
    bool is_binary;
} quantization;

/* Returns whether every value / unit is within `tolerance` of an integer. Sets level_occurs[k] for
 * each such integer k in [0, 255], and level_occurs[BYTE_LEVEL_COUNT] for any other. */
static bool scan_levels(const file_list *list, double unit, double tolerance,
                        bool *restrict level_occurs)
{
    memset(level_occurs, 0, (BYTE_LEVEL_COUNT + 1) * sizeof *level_occurs);
    for (const file_data *file = list->items; file < list->items + list->count; file++) {
        const size_t count = file->count * file->dim;
        for (size_t i = 0; file->bytes && i < count; i++)
            level_occurs[file->bytes[i]] = true;
        for (size_t i = 0; file->values && i < count; i++) {
            if (isnan(file->values[i]))
                continue;
            double level = rint(file->values[i] / unit);
            if (fabs(file->values[i] / unit - level) > tolerance)
                return false;
            level_occurs[level >= 0 && level < BYTE_LEVEL_COUNT ? (size_t)level
                                                                : BYTE_LEVEL_COUNT] = true;
        }
    }
    return true;
}

/* Images of fewer than 8 bits are stored at evenly spaced levels from black to white. */
static double find_level_spacing(const bool *level_occurs)
{
    size_t count = 0;
    for (size_t level = 0; level < BYTE_LEVEL_COUNT; level++)
        count += level_occurs[level];
    if (count < MIN_COARSE_LEVELS || UINT8_MAX % (count - 1))
        return 1;
    const size_t spacing = UINT8_MAX / (count - 1);
    for (size_t level = 0; level < BYTE_LEVEL_COUNT; level += spacing)
        if (!level_occurs[level])
            return 1;
    return (double)spacing;
}

/* Returns the largest bit depth, or 0 unless every file declares one. */
static int get_bit_depth(const file_list *list)
{
    int bit_depth = 0;
    for (const file_data *file = list->items; file < list->items + list->count; file++) {
        if (!file->bit_depth)
            return 0;
        bit_depth = file->bit_depth > bit_depth ? file->bit_depth : bit_depth;
    }
    return bit_depth;
}

/* Returns the spacing of the samples of at most 8 bits, once they are expanded to 0..255. */
static int get_expanded_spacing(int bit_depth)
{
    return UINT8_MAX / ((1 << bit_depth) - 1);
}

void und_file_restore_png_samples(const scaling_options *options, file_list *list)
{
    const int bit_depth = get_bit_depth(list);
    if (!bit_depth || bit_depth >= CHAR_BIT ||
        (bit_depth > 1 && (options->symbol_count == UND_UNSET || options->binarize)))
        return;
    const int spacing = get_expanded_spacing(bit_depth);
    for (file_data *file = list->items; file < list->items + list->count; file++) {
        for (size_t i = 0; i < file->count * file->dim; i++)
            file->bytes[i] = (uint8_t)(file->bytes[i] / spacing);
        file->bit_depth = 0;
    }
}

static quantization detect_quantization(const file_list *list, bool is_image)
{
    const int bit_depth = get_bit_depth(list);
    if (bit_depth > CHAR_BIT)
        return (quantization){.quantum = 1};
    if (bit_depth && bit_depth < CHAR_BIT)
        return (quantization){.quantum = get_expanded_spacing(bit_depth), .white_level = UINT8_MAX};
    bool level_occurs[BYTE_LEVEL_COUNT + 1];
    if (scan_levels(list, 1, 0, level_occurs)) {
        bool is_binary = !memchr(level_occurs + 2, true, sizeof level_occurs - 2);
        if (is_binary)
            return (quantization){.quantum = 1, .white_level = 1, .is_binary = true};
        if (level_occurs[BYTE_LEVEL_COUNT])
            return (quantization){.quantum = 1};
        return (quantization){.quantum = is_image ? find_level_spacing(level_occurs) : 1,
                              .white_level = UINT8_MAX};
    }
    if (is_image && scan_levels(list, 1.0 / UINT8_MAX, float_level_tolerance, level_occurs) &&
        !level_occurs[BYTE_LEVEL_COUNT])
        return (quantization){.quantum = find_level_spacing(level_occurs) / UINT8_MAX,
                              .white_level = 1};
    return (quantization){};
}

/* `noise` has a fixed seed, so every run gets the same binarized data. */
static void binarize_file(file_data *file, int method, double white_level, und_noise *noise)
{
    const size_t count = file->count * file->dim;
    double thresholds[SAMPLING_BLOCK_SIZE];
    und_fill(SAMPLING_BLOCK_SIZE, 0.5, thresholds);
    for (size_t first = 0; first < count; first += SAMPLING_BLOCK_SIZE, noise->particle++) {
        if (method == BINARIZE_BY_SAMPLING)
            und_particle_uniforms(noise, UND_DRAW_DATA, SAMPLING_BLOCK_SIZE, thresholds);
        for (size_t i = 0; i < SAMPLING_BLOCK_SIZE && first + i < count; i++) {
            const double value = get_file_value(file, first + i);
            if (file->bytes)
                file->bytes[first + i] = value > white_level * thresholds[i];
            else if (!isnan(value))
                file->values[first + i] = value > white_level * thresholds[i];
        }
    }
    file->bit_depth = 0;
}

static bool binarize_files(const und_setup *setup, int method, file_list *list)
{
    double min_value = 0;
    double max_value = 0;
    for (const file_data *file = list->items; file < list->items + list->count; file++)
        for (size_t i = 0; i < file->count * file->dim; i++) {
            double value = get_file_value(file, i);
            min_value = value < min_value ? value : min_value;
            max_value = value > max_value ? value : max_value;
        }
    if (min_value < 0 || max_value > UINT16_MAX)
        return und_refuse(
            setup, "binarize",
            "binarize needs values from 0 to 1, 255 or 65535, but the values range from %g to %g",
            min_value, max_value);
    double white_level = max_value <= 1 ? 1 : max_value <= UINT8_MAX ? UINT8_MAX : UINT16_MAX;
    if (get_bit_depth(list) > CHAR_BIT)
        white_level = UINT16_MAX;
    und_noise noise = {.key = und_noise_key_for(0, "/binarize")};
    for (file_data *file = list->items; file < list->items + list->count; file++)
        binarize_file(file, method, white_level, &noise);
    return true;
}

/* Computes each column's mean and standard deviation over the training rows. If is_pooled, every
 * element gets the moments of all pixels together. */
static void compute_moments(const example_set *set, bool is_pooled, double *mean, double *std)
{
    const size_t stride = is_pooled ? 0 : 1;
    const example_location first = und_example_set_locate_row(set, 0);
    const size_t reference_offset = first.index * first.file->dim;
    double count = 0;
    for (size_t row = 0; row < set->count; row++) {
        const example_location example = und_example_set_locate_row(set, row);
        const size_t dim = example.file->dim;
        for (size_t i = 0; i < dim; i++) {
            double offset = get_file_value(example.file, example.index * dim + i) -
                            get_file_value(first.file, reference_offset + i * stride);
            mean[i * stride] += offset;
            std[i * stride] += offset * offset;
        }
        count += is_pooled ? (double)dim : 1;
    }
    for (size_t i = set->dim; i-- > 0;) { /* downwards, since pooled sums are all in element 0 */
        double offset = mean[i * stride] / count;
        std[i] = sqrt(fmax(0, std[i * stride] / count - offset * offset));
        mean[i] = get_file_value(first.file, reference_offset + i * stride) + offset;
    }
}

static bool compute_standardization(const und_setup *setup, const example_set *set,
                                    const und_data *data, double *shift, double *scale)
{
    compute_moments(set, data->image.channels > 0, shift, scale);
    for (size_t i = 0; i < set->dim; i++) {
        if (!isfinite(scale[i]) || !isfinite(shift[i]))
            return und_refuse(setup, "path",
                              "the values of coordinate %zu are too large to square (mean %g, std "
                              "%g); rescale them",
                              i + 1, shift[i], scale[i]);
        if (scale[i] > 0)
            continue;
        /* Initial states and observations are converted back to original units, so any scale works.
         */
        if (!setup->data)
            return und_refuse(setup, "columns",
                              "%s%s is constant at %g, so it has no density and cannot be "
                              "standardized; omit it from `columns`, or add `standardize: false`",
                              data->image.channels ? "the image" : "column ",
                              data->image.channels ? ""
                              : data->names ? und_format(setup->arena, "\"%s\"", data->names[i])
                                            : und_format(setup->arena, "%zu", i + 1),
                              shift[i]);
        scale[i] = 1;
    }
    return true;
}

static bool resolve_defaults(const und_setup *setup, scaling_options *options, quantization levels,
                             bool is_image)
{
    bool is_8_bit = is_image && levels.white_level > 0;
    bool dequantize_by_default =
        setup->data ? setup->data->dequantized : is_image && !levels.is_binary;
    if (!und_node_get(setup->node, "dequantize"))
        options->dequantize = dequantize_by_default && levels.quantum > 0 && !options->binarize;
    if (!und_node_get(setup->node, "standardize"))
        options->standardize = !is_8_bit && !levels.is_binary;
    if (options->binarize && (options->standardize || options->dequantize))
        return und_refuse(setup, "binarize",
                          "binarize: true requires values to stay 0 or 1; remove `%s`",
                          options->standardize ? "standardize" : "dequantize");
    return !options->dequantize || levels.quantum > 0 ||
           und_refuse(setup, "dequantize",
                      "dequantize: true requires integers or 8-bit levels, and these values are "
                      "neither; remove `dequantize`");
}

static bool configure_symbols(const und_setup *setup, const scaling_options *options,
                              example_set *set, und_data *data)
{
    if (options->standardize || options->dequantize)
        return und_refuse(
            setup, "symbols", "symbols = %zu requires values to stay integers; remove `%s`",
            options->symbol_count, options->standardize ? "standardize" : "dequantize");
    double *gain = und_take(setup->arena, set->dim, sizeof *gain);
    und_fill(set->dim, 1, gain);
    set->gain = gain;
    set->shift = und_alloc(setup->arena, set->dim, sizeof *set->shift);
    data->symbol_count = options->symbol_count;
    return true;
}

static void set_unit_statistics(und_data *data, und_arena *arena)
{
    double *ones = und_take(arena, data->dim, sizeof *ones);
    und_fill(data->dim, 1, ones);
    data->mean = und_alloc(arena, data->dim, sizeof(double));
    data->variance = ones;
}

bool und_example_set_configure_scaling(const und_setup *setup, scaling_options *options,
                                       example_set *set, und_data *data)
{
    if (options->binarize && !binarize_files(setup, options->binarize_by, &set->files))
        return false;
    if (data->has_missing) { /* observations have no moments, and are used in original units */
        set_unit_statistics(data, setup->arena);
        data->largest_scale = 1;
    }
    if (options->symbol_count != UND_UNSET)
        return configure_symbols(setup, options, set, data);
    const bool is_image = data->image.channels > 0;
    quantization levels = detect_quantization(&set->files, is_image);
    /* Initial states and observations may have too few values to detect the data's quantum. */
    if (setup->data && setup->data->quantum > 0 && levels.quantum > 0)
        levels.quantum = setup->data->quantum;
    if (!resolve_defaults(setup, options, levels, is_image))
        return false;
    options->standardize &= !data->has_missing;
    data->binary = levels.is_binary && !options->standardize && !options->dequantize;
    data->dequantized = options->dequantize;
    data->quantum = (is_image && !data->binary) || options->dequantize ? levels.quantum : 0;
    data->white = is_image && !data->binary ? levels.white_level : 0;
    set->dither_width = data->dequantized ? data->quantum : 0;

    double *shift = und_alloc(setup->arena, set->dim, sizeof *shift);
    double *scale = und_alloc(setup->arena, set->dim, sizeof *scale);
    double *gain = und_take(setup->arena, set->dim, sizeof *gain);
    bool to_unit_range = is_image && levels.white_level > 0 && !data->binary;
    if (!options->standardize) {
        und_fill(set->dim, to_unit_range ? levels.white_level / 2 : 0, shift);
        und_fill(set->dim, to_unit_range ? levels.white_level / 2 : 1, scale);
    } else if (!compute_standardization(setup, set, data, shift, scale)) {
        return false;
    }
    for (size_t i = 0; i < set->dim; i++)
        gain[i] = 1 / scale[i];
    set->shift = shift;
    set->gain = gain;
    if (options->standardize && !is_image && !data->dequantized && !setup->data)
        set_unit_statistics(data, setup->arena); /* saves the host a pass over the rows */
    if (options->standardize || to_unit_range) {
        data->shift = shift;
        data->scale = scale;
    }
    return true;
}
