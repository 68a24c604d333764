/* One PNG image of any color type and bit depth. Samples are read without gamma correction. */
#include "data/file/file_buffer.h"

#include <limits.h>
#include <png.h>
#include <string.h>

typedef struct png_decoder {
    const read_context *context;
    file_buffer remaining;
    size_t channel_count, sample_size;
    int bit_depth;
    uint8_t *samples; /* [row][column][channel], big-endian */
} png_decoder;

static void read_input_bytes(png_structp png, png_bytep out, size_t count)
{
    png_decoder *decoder = png_get_io_ptr(png);
    if (count > decoder->remaining.size)
        png_error(png, "truncated");
    memcpy(out, decoder->remaining.bytes, count);
    decoder->remaining =
        (file_buffer){decoder->remaining.bytes + count, decoder->remaining.size - count};
}

static void handle_error(png_structp png, png_const_charp message)
{
    const png_decoder *decoder = png_get_error_ptr(png);
    REJECT(decoder->context, "this PNG cannot be read (%s); save it again", message);
    png_longjmp(png, 1);
}

static void ignore_warning(png_structp, png_const_charp)
{
}

static bool has_gray_palette(png_structp png, png_infop info)
{
    png_colorp palette;
    int count = 0;
    if (png_get_color_type(png, info) != PNG_COLOR_TYPE_PALETTE)
        return false;
    png_get_PLTE(png, info, &palette, &count);
    for (int i = 0; i < count; i++)
        if (palette[i].red != palette[i].green || palette[i].red != palette[i].blue)
            return false;
    return true;
}

/* libpng calls longjmp on any error. */
static bool decode_image(png_structp png, png_infop info, png_decoder *decoder,
                         und_image_shape *image)
{
    const double max_size = und_file_get_max_expanded_size(decoder->remaining.size);
    png_set_read_fn(png, decoder, read_input_bytes);
    png_set_keep_unknown_chunks(png, PNG_HANDLE_CHUNK_NEVER, nullptr,
                                -1); /* text and profiles too */
    png_read_info(png, info);
    decoder->bit_depth = png_get_color_type(png, info) == PNG_COLOR_TYPE_PALETTE
                             ? CHAR_BIT
                             : png_get_bit_depth(png, info);
    if (has_gray_palette(png, info))
        png_set_rgb_to_gray(png, PNG_ERROR_ACTION_NONE, -1, -1);
    png_set_expand(png);
    png_set_interlace_handling(png);
    png_read_update_info(png, info);

    image->rows = png_get_image_height(png, info);
    image->columns = png_get_image_width(png, info);
    decoder->channel_count = png_get_channels(png, info);
    decoder->sample_size = png_get_bit_depth(png, info) / CHAR_BIT;
    const size_t row_size = png_get_rowbytes(png, info);
    if ((double)row_size * (double)image->rows > max_size)
        return REJECT(
            decoder->context,
            "the header declares %zu by %zu pixels, far more than a file of this size can contain",
            image->columns, image->rows);
    double required_bytes = (double)(row_size * image->rows) * sizeof(double);
    if (!und_check_memory(required_bytes, "the image", decoder->context->error))
        return false;

    decoder->samples = und_take(decoder->context->scratch, image->rows, row_size);
    png_bytep *rows = und_take(decoder->context->scratch, image->rows, sizeof *rows);
    for (size_t row = 0; row < image->rows; row++)
        rows[row] = decoder->samples + row * row_size;
    png_read_image(png, rows);
    png_read_end(png, nullptr);
    return true;
}

static bool try_decode_image(png_structp png, png_infop info, png_decoder *decoder,
                             und_image_shape *image)
{
    if (setjmp(png_jmpbuf(png)))
        return false;
    return decode_image(png, info, decoder, image);
}

static unsigned get_sample(const png_decoder *decoder, size_t pixel, size_t channel)
{
    const uint8_t *stored =
        decoder->samples + (pixel * decoder->channel_count + channel) * decoder->sample_size;
    return decoder->sample_size == 1 ? stored[0] : (unsigned)stored[0] << CHAR_BIT | stored[1];
}

static bool has_opaque_alpha(const png_decoder *decoder, size_t pixel_count)
{
    const unsigned opaque = decoder->sample_size == 1 ? UINT8_MAX : UINT16_MAX;
    bool is_opaque = decoder->channel_count % 2 == 0;
    for (size_t pixel = 0; is_opaque && pixel < pixel_count; pixel++)
        is_opaque = get_sample(decoder, pixel, decoder->channel_count - 1) == opaque;
    return is_opaque;
}

bool und_file_read_png(const read_context *context, file_buffer file, file_data *out)
{
    png_decoder decoder = {.context = context, .remaining = file};
    png_structp png =
        png_create_read_struct(PNG_LIBPNG_VER_STRING, &decoder, handle_error, ignore_warning);
    png_infop info = png_create_info_struct(png);
    bool decoded = info ? try_decode_image(png, info, &decoder, &out->image)
                        : und_fail(context->error, UND_FAILED, "libpng initialization failed");
    png_destroy_read_struct(&png, &info, nullptr);
    if (!decoded)
        return false;

    const size_t pixel_count = out->image.rows * out->image.columns;
    out->image.channels = decoder.channel_count - has_opaque_alpha(&decoder, pixel_count);
    out->count = 1;
    out->bit_depth = decoder.bit_depth;
    out->dim = out->image.channels * pixel_count;
    if (decoder.sample_size == 1)
        out->bytes = und_take(context->arena, out->dim, 1);
    else
        out->values = und_take(context->arena, out->dim, sizeof *out->values);
    for (size_t channel = 0, i = 0; channel < out->image.channels; channel++)
        for (size_t pixel = 0; pixel < pixel_count; pixel++, i++)
            if (out->bytes)
                out->bytes[i] = (uint8_t)get_sample(&decoder, pixel, channel);
            else
                out->values[i] = get_sample(&decoder, pixel, channel);
    return true;
}
