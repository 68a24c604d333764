/* A binary batch of CIFAR-10: records of a label and three planes of 32 by 32 bytes. */
#include "data/file/reader.h"

#include <string.h>

enum {
    IMAGE_SIDE = 32,
    CHANNEL_COUNT = 3,
    CLASS_COUNT = 10,
    DIM = CHANNEL_COUNT * IMAGE_SIDE * IMAGE_SIDE,
    RECORD_SIZE = 1 + DIM
};

bool und_file_read_cifar(const read_context *context, file_buffer file, file_data *out)
{
    if (!file.size || file.size % RECORD_SIZE)
        return REJECT(context,
                      "a .bin file is read as a CIFAR-10 batch, but its %zu bytes are not a "
                      "multiple of the %d-byte record size",
                      file.size, RECORD_SIZE);
    out->count = file.size / RECORD_SIZE;
    out->dim = DIM;
    out->image =
        (und_image_shape){.channels = CHANNEL_COUNT, .rows = IMAGE_SIDE, .columns = IMAGE_SIDE};
    out->bytes = und_take(context->arena, out->count, DIM);
    out->labels = und_take(context->arena, out->count, sizeof *out->labels);
    for (size_t example = 0; example < out->count; example++) {
        const uint8_t *record = file.bytes + example * RECORD_SIZE;
        if (record[0] >= CLASS_COUNT)
            return REJECT(context,
                          "image %zu has the label %d, so the file is not a CIFAR-10 batch",
                          example + 1, record[0]);
        out->labels[example] = record[0];
        memcpy(out->bytes + example * DIM, record + 1, DIM);
    }
    return true;
}
