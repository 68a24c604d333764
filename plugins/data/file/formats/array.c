#include "data/file/formats/array.h"
#include "data/file/columns.h"

#include <limits.h>
#include <math.h>
#include <string.h>

enum { AXIS_EXAMPLE, AXIS_CHANNEL, AXIS_ROW, AXIS_COLUMN };
enum { GRAY_CHANNELS = 1, RGB_CHANNELS = 3, MAX_CHANNELS = 4 };

/* The offset of each value of an example in the stored array, in elements. */
typedef struct element_offsets {
    size_t example_stride;
    size_t *offsets; /* [dim] */
} element_offsets;

static double decode_float16(uint64_t bits)
{
    enum { FRACTION_BITS = 10, MAX_EXPONENT = 31, BIAS = 15, SIGN_BIT = 15 };
    int exponent = (int)(bits >> FRACTION_BITS) & MAX_EXPONENT;
    double fraction = ldexp((double)(bits % (1 << FRACTION_BITS)), -FRACTION_BITS);
    double magnitude = exponent ? ldexp(1 + fraction, exponent - BIAS) : ldexp(fraction, 1 - BIAS);
    if (exponent == MAX_EXPONENT)
        return NAN;
    return bits >> SIGN_BIT ? -magnitude : magnitude;
}

static double read_element(const stored_array *array, size_t index)
{
    const size_t size = array->element_size;
    const uint8_t *stored = array->elements.bytes + index * size;
    union {
        uint8_t bytes[sizeof(long double)];
        uint16_t bits16;
        uint32_t bits32;
        uint64_t bits64;
        float float32;
        double float64;
        long double extended;
    } value = {};
    bool needs_byte_swap = array->big_endian != (__BYTE_ORDER__ == __ORDER_BIG_ENDIAN__);
    for (size_t i = 0; i < size; i++)
        value.bytes[i] = stored[needs_byte_swap ? size - 1 - i : i];

    if (array->kind == ELEMENT_FLOAT)
        return size == sizeof value.float64   ? value.float64
               : size == sizeof value.float32 ? value.float32
               : size == sizeof value.bits16  ? decode_float16(value.bits16)
                                              : (double)value.extended;
    uint64_t bits = size == 1                     ? value.bytes[0]
                    : size == sizeof value.bits16 ? value.bits16
                    : size == sizeof value.bits32 ? value.bits32
                                                  : value.bits64;
    const uint64_t sign =
        size < sizeof bits ? ((uint64_t)1 << size * CHAR_BIT) / 2 : (uint64_t)INT64_MIN;
    return array->kind == ELEMENT_SIGNED ? (double)(int64_t)((bits ^ sign) - sign) : (double)bits;
}

static bool check_size(const read_context *context, const stored_array *array)
{
    if (array->rank < 1 || array->rank > MAX_ARRAY_RANK)
        return REJECT(context,
                      "the array has %zu axes; a table has 1 or 2, and a set of images 3 or 4",
                      array->rank);
    double dim = 1;
    for (size_t axis = 1; axis < array->rank; axis++)
        dim *= (double)array->shape[axis];
    double expected_size = (double)array->shape[0] * dim * (double)array->element_size;
    if (expected_size == 0)
        return REJECT(context, "the array is empty: %zu examples of %.15g values", array->shape[0],
                      dim);
    if (expected_size != (double)array->elements.size)
        return REJECT(context,
                      "the header declares %.15g bytes of values, but %zu follow; the file is "
                      "corrupt or truncated",
                      expected_size, array->elements.size);
    return dim <= UND_MAX_DIM ||
           REJECT(context, "each example has %.15g values, and the limit is %d", dim, UND_MAX_DIM);
}

static int score_channel_axis(size_t length)
{
    return (length <= MAX_CHANNELS) + (length == GRAY_CHANNELS || length == RGB_CHANNELS);
}

static bool find_channel_axis(const read_context *context, const stored_array *array, size_t *axis)
{
    const size_t *shape = array->shape;
    int score_difference =
        score_channel_axis(shape[AXIS_CHANNEL]) - score_channel_axis(shape[AXIS_COLUMN]);
    if (context->format.channels != UND_NO_CHOICE)
        score_difference = context->format.channels == CHANNELS_FIRST ? 1 : -1;
    *axis = score_difference > 0 ? AXIS_CHANNEL : AXIS_COLUMN;
    return score_difference != 0 ||
           REJECT(context,
                  "images of shape %zu x %zu x %zu could have their channels at "
                  "either end; add `channels: first` or `channels: last`",
                  shape[AXIS_CHANNEL], shape[AXIS_ROW], shape[AXIS_COLUMN]);
}

static bool compute_image_offsets(const read_context *context, const stored_array *array,
                                  const size_t *strides, file_data *out, element_offsets *layout)
{
    size_t channel_axis = 0;
    if (context->format.columns)
        return REJECT(
            context,
            "the rank-%zu array contains images, which have no columns to select; remove `columns`",
            array->rank);
    if (array->rank == MAX_ARRAY_RANK && !find_channel_axis(context, array, &channel_axis))
        return false;

    const size_t row_axis = channel_axis == AXIS_CHANNEL ? AXIS_ROW : AXIS_CHANNEL;
    out->image.channels = channel_axis ? array->shape[channel_axis] : 1;
    out->image.rows = array->shape[row_axis];
    out->image.columns = array->shape[row_axis + 1];
    out->dim = out->image.channels * out->image.rows * out->image.columns;
    size_t *offset = layout->offsets = und_take(context->scratch, out->dim, sizeof *offset);
    for (size_t channel = 0; channel < out->image.channels; channel++)
        for (size_t row = 0; row < out->image.rows; row++)
            for (size_t column = 0; column < out->image.columns; column++)
                *offset++ = channel * strides[channel_axis] + row * strides[row_axis] +
                            column * strides[row_axis + 1];
    return true;
}

static bool compute_column_offsets(const read_context *context, const stored_array *array,
                                   const size_t *strides, file_data *out, element_offsets *layout)
{
    column_list all_columns =
        und_columns_select_all(array->rank > 1 ? array->shape[1] : 1, context->scratch);
    column_list selected = all_columns;
    if (context->format.columns &&
        !und_columns_select(context, nullptr, all_columns.count, &selected))
        return false;
    out->dim = selected.count;
    layout->offsets = selected.indices;
    for (size_t i = 0; i < selected.count; i++)
        layout->offsets[i] *= strides[1];
    return true;
}

static bool copy_values(const read_context *context, const stored_array *array,
                        element_offsets layout, file_data *out)
{
    if (!und_check_memory((double)(out->count * out->dim) * sizeof(double), "the array",
                          context->error))
        return false;
    double *value = out->values = und_take(context->arena, out->count * out->dim, sizeof *value);
    for (size_t example = 0; example < out->count; example++)
        for (size_t i = 0; i < out->dim; i++, value++) {
            *value = read_element(array, example * layout.example_stride + layout.offsets[i]);
            if (isfinite(*value))
                continue;
            if (context->format.missing == MISSING_ERROR)
                return REJECT(context,
                              "value %zu of example %zu is missing or infinite; correct it, or add "
                              "`missing: drop` to drop such examples",
                              i + 1, example + 1);
            *value = NAN;
        }
    return true;
}

static void copy_bytes(const read_context *context, const stored_array *array,
                       element_offsets layout, file_data *out)
{
    bool is_contiguous = layout.example_stride == out->dim;
    for (size_t i = 0; i < out->dim; i++)
        is_contiguous &= layout.offsets[i] == i;

    const uint8_t *stored = array->elements.bytes;
    out->bytes = und_copy(context->arena, stored, out->count, out->dim);
    for (size_t example = 0; !is_contiguous && example < out->count; example++)
        for (size_t i = 0; i < out->dim; i++)
            out->bytes[example * out->dim + i] =
                stored[example * layout.example_stride + layout.offsets[i]];
}

bool und_file_read_array(const read_context *context, const stored_array *array, file_data *out)
{
    if (!check_size(context, array))
        return false;
    size_t strides[MAX_ARRAY_RANK] = {};
    for (size_t k = 0, stride = 1; k < array->rank; k++) {
        size_t axis = array->column_major ? k : array->rank - 1 - k;
        /* NOLINTNEXTLINE(clang-analyzer-security.ArrayBound): check_size limits the rank */
        strides[axis] = stride;
        stride *= array->shape[axis];
    }

    out->count = array->shape[AXIS_EXAMPLE];
    element_offsets layout = {.example_stride = strides[AXIS_EXAMPLE]};
    bool is_image = array->rank > 2;
    if (!(is_image ? compute_image_offsets : compute_column_offsets)(context, array, strides, out,
                                                                     &layout))
        return false;
    if (array->kind != ELEMENT_UNSIGNED || array->element_size > 1)
        return copy_values(context, array, layout, out);
    copy_bytes(context, array, layout, out);
    return true;
}
