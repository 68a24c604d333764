/* IDX, the format of MNIST: two zero bytes, a type, a rank, the shape and the values, all
 * big-endian. */
#include "data/file/formats/array.h"

#include <endian.h>
#include <string.h>

enum { TYPE_OFFSET = 2, RANK_OFFSET = 3, SHAPE_OFFSET = 4, TYPE_CODE_COUNT = 0x10 };

static const struct {
    element_kind kind;
    size_t size;
} element_types[TYPE_CODE_COUNT] = {
    [0x08] = {ELEMENT_UNSIGNED, 1}, [0x09] = {ELEMENT_SIGNED, 1}, [0x0B] = {ELEMENT_SIGNED, 2},
    [0x0C] = {ELEMENT_SIGNED, 4},   [0x0D] = {ELEMENT_FLOAT, 4},  [0x0E] = {ELEMENT_FLOAT, 8},
};

bool und_file_read_idx(const read_context *context, file_buffer file, file_data *out)
{
    if (file.size < SHAPE_OFFSET || file.bytes[TYPE_OFFSET] >= TYPE_CODE_COUNT ||
        !element_types[file.bytes[TYPE_OFFSET]].size)
        return REJECT(
            context,
            "the file (%zu bytes) has the IDX signature but no known type code; it may be corrupt",
            file.size);
    stored_array array = {
        .rank = file.bytes[RANK_OFFSET],
        .kind = element_types[file.bytes[TYPE_OFFSET]].kind,
        .element_size = element_types[file.bytes[TYPE_OFFSET]].size,
        .big_endian = true,
    };
    const size_t header_size = SHAPE_OFFSET + array.rank * sizeof(uint32_t);
    if (file.size < header_size)
        return REJECT(context,
                      "the IDX header is truncated (%zu of %zu bytes); download the file again",
                      file.size, header_size);

    for (size_t axis = 0; axis < array.rank && axis < MAX_ARRAY_RANK; axis++) {
        uint32_t length;
        memcpy(&length, file.bytes + SHAPE_OFFSET + axis * sizeof length, sizeof length);
        array.shape[axis] = be32toh(length);
    }
    array.elements = (file_buffer){file.bytes + header_size, file.size - header_size};
    return und_file_read_array(context, &array, out);
}
