/* ONNX Runtime has no call that lists these files, so this walks the protobuf messages that can
 * contain a tensor. The field numbers are those of onnx.proto. */
#include "models/onnx/external_data.h"

#include <errno.h>
#include <fcntl.h>
#include <stdint.h>
#include <string.h>
#include <sys/mman.h>
#include <sys/stat.h>
#include <unistd.h>

typedef enum message_type {
    MODEL,
    FUNCTION,
    GRAPH,
    NODE,
    ATTRIBUTE,
    SPARSE_TENSOR,
    TENSOR,
    EXTERNAL_DATA_ENTRY
} message_type;

static const struct {
    message_type parent;
    unsigned field_number;
    message_type child;
} nested_messages[] = {
    {MODEL, 7, GRAPH},
    {MODEL, 25, FUNCTION},
    {FUNCTION, 7, NODE},
    {FUNCTION, 11, ATTRIBUTE},
    {GRAPH, 1, NODE},
    {GRAPH, 5, TENSOR},
    {GRAPH, 15, SPARSE_TENSOR},
    {NODE, 5, ATTRIBUTE},
    {ATTRIBUTE, 5, TENSOR},
    {ATTRIBUTE, 6, GRAPH},
    {ATTRIBUTE, 10, TENSOR},
    {ATTRIBUTE, 11, GRAPH},
    {ATTRIBUTE, 22, SPARSE_TENSOR},
    {ATTRIBUTE, 23, SPARSE_TENSOR},
    {SPARSE_TENSOR, 1, TENSOR},
    {SPARSE_TENSOR, 2, TENSOR},
    {TENSOR, 13, EXTERNAL_DATA_ENTRY},
};

enum { WIRE_VARINT = 0, WIRE_FIXED64 = 1, WIRE_BYTES = 2, WIRE_FIXED32 = 5, WIRE_TYPE_COUNT = 8 };
enum { ENTRY_KEY = 1, ENTRY_VALUE = 2, MAX_DEPTH = 100 /* protobuf's own recursion limit */ };

typedef struct byte_span {
    const uint8_t *bytes;
    size_t size;
} byte_span;

static uint64_t read_varint(byte_span *span)
{
    enum { PAYLOAD_BITS = 7, CONTINUATION_BIT = 1 << PAYLOAD_BITS };
    uint64_t value = 0;
    for (unsigned shift = 0; span->size && shift < UINT64_WIDTH; shift += PAYLOAD_BITS) {
        const uint64_t byte = *span->bytes++;
        span->size--;
        value |= byte % CONTINUATION_BIT << shift;
        if (byte < CONTINUATION_BIT)
            break;
    }
    return value;
}

/* Finds the next length-delimited field. Returns its number, or 0 at the end of the message. */
static uint64_t read_next_field(byte_span *message, byte_span *field)
{
    while (message->size) {
        const uint64_t tag = read_varint(message), wire_type = tag % WIRE_TYPE_COUNT;
        const uint64_t size = wire_type == WIRE_FIXED64   ? sizeof(uint64_t)
                              : wire_type == WIRE_FIXED32 ? sizeof(uint32_t)
                                                          : read_varint(message);
        if (wire_type == WIRE_VARINT)
            continue;
        if (size > message->size)
            break;
        *field = (byte_span){message->bytes, size};
        *message = (byte_span){message->bytes + size, message->size - size};
        if (wire_type == WIRE_BYTES)
            return tag / WIRE_TYPE_COUNT;
    }
    return 0;
}

/* A location is relative to the directory of the graph. */
static bool note_entry(byte_span entry, const char *path, const und_setup *setup)
{
    static const char location_key[] = "location";
    bool is_location = false;
    byte_span field, value = {};
    for (uint64_t number; (number = read_next_field(&entry, &field));)
        if (number == ENTRY_KEY)
            is_location = field.size == strlen(location_key) &&
                          memcmp(field.bytes, location_key, field.size) == 0;
        else if (number == ENTRY_VALUE)
            value = field;
    const char *slash = strrchr(path, '/');
    return !is_location || !value.size ||
           und_note_input(setup,
                          und_format(setup->arena, "%.*s%.*s", slash ? (int)(slash + 1 - path) : 0,
                                     path, (int)value.size, (const char *)value.bytes));
}

static bool note_message(byte_span message, message_type type, size_t depth, const char *path,
                         const und_setup *setup)
{
    if (type == EXTERNAL_DATA_ENTRY)
        return note_entry(message, path, setup);
    byte_span field;
    for (uint64_t number; depth < MAX_DEPTH && (number = read_next_field(&message, &field));)
        for (size_t i = 0; i < sizeof nested_messages / sizeof *nested_messages; i++)
            if (nested_messages[i].parent == type && nested_messages[i].field_number == number &&
                !note_message(field, nested_messages[i].child, depth + 1, path, setup))
                return false;
    return true;
}

bool und_onnx_note_inputs(const char *path, const und_setup *setup)
{
    const int descriptor = open(path, O_RDONLY | O_CLOEXEC);
    struct stat status = {};
    void *bytes = descriptor >= 0 && fstat(descriptor, &status) == 0
                      ? mmap(nullptr, (size_t)status.st_size, PROT_READ, MAP_PRIVATE, descriptor, 0)
                      : MAP_FAILED;
    const int saved_errno = errno;
    if (descriptor >= 0)
        close(descriptor);
    if (bytes == MAP_FAILED)
        return und_refuse(setup, "path", "cannot read %s: %s", path, strerror(saved_errno));
    const bool ok = und_note_input(setup, path) &&
                    note_message((byte_span){bytes, (size_t)status.st_size}, MODEL, 0, path, setup);
    munmap(bytes, (size_t)status.st_size);
    return ok;
}
