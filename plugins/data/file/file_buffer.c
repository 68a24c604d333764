#include "data/file/file_buffer.h"

#include <errno.h>
#include <fcntl.h>
#include <math.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>
#include <sys/stat.h>
#include <zlib.h>

enum { MAX_READ_SIZE = 1 << 30, ZLIB_BUFFER_SIZE = 1 << 17, GROWTH_FACTOR = 2 };

/* Real data compresses by at most about 10:1, and a decompression bomb by about 1000:1. */
static constexpr double max_expansion_ratio = 100;
static constexpr double min_expansion_limit = 1 << 26;

double und_file_get_max_expanded_size(size_t size)
{
    return fmax(min_expansion_limit, max_expansion_ratio * (double)size);
}

static void free_buffer(void *file)
{
    free(((file_buffer *)file)->bytes);
}

static void unmap_buffer(void *file)
{
    munmap(((file_buffer *)file)->bytes, ((file_buffer *)file)->size);
}

/* Copying a large table would take a quarter as long as parsing it. */
static bool map_file(const read_context *context, int descriptor, file_buffer *file)
{
    void *bytes = mmap(nullptr, file->size, PROT_READ | PROT_WRITE, MAP_PRIVATE, descriptor, 0);
    if (bytes == MAP_FAILED)
        return REJECT(context, "cannot read the file: %s", strerror(errno));
    file->bytes = bytes;
    und_defer(context->scratch, unmap_buffer, und_copy(context->scratch, file, 1, sizeof *file));
    return true;
}

static bool grow_buffer(const read_context *context, file_buffer *file, size_t capacity)
{
    if (!und_check_memory((double)capacity, "reading the file", context->error))
        return false;
    uint8_t *resized = realloc(file->bytes, capacity);
    if (!resized)
        return und_fail(context->error, UND_FAILED,
                        "not enough memory for a read buffer of %zu bytes", capacity);
    file->bytes = resized;
    return true;
}

static bool read_stream(const read_context *context, gzFile stream, size_t compressed_size,
                        file_buffer *file)
{
    const size_t max_size = (size_t)und_file_get_max_expanded_size(compressed_size);
    size_t capacity = 0;
    while (!gzeof(stream)) {
        if (file->size > max_size)
            return REJECT(context,
                          "the file expands to more than %g times its size of %zu bytes; if it is "
                          "valid, decompress it with gunzip first",
                          max_expansion_ratio, compressed_size);
        if (file->size == capacity) {
            capacity = (capacity ? capacity : compressed_size) * GROWTH_FACTOR;
            capacity = capacity > max_size ? max_size + 1 : capacity;
            if (!grow_buffer(context, file, capacity))
                return false;
        }
        size_t requested_size = und_smaller(capacity - file->size, MAX_READ_SIZE);
        int bytes_read = gzread(stream, file->bytes + file->size, (unsigned)requested_size);
        int status;
        gzerror(stream, &status);
        if (status == Z_ERRNO)
            return REJECT(context, "cannot read the file: %s", strerror(errno));
        if (status != Z_OK)
            return REJECT(
                context,
                "the gzip stream is corrupt or truncated (zlib status %d); download the file again",
                status);
        file->size += (size_t)bytes_read;
    }
    return true;
}

static bool decompress_file(const read_context *context, gzFile stream, file_buffer *file)
{
    file_buffer *owned = und_alloc(context->scratch, 1, sizeof *owned);
    und_defer(context->scratch, free_buffer, owned);
    bool succeeded = read_stream(context, stream, file->size, owned);
    *file = *owned;
    return succeeded;
}

bool und_file_buffer_read(const read_context *context, const char *path, file_buffer *file)
{
    struct stat status;
    int descriptor = stat(path, &status) == 0 ? open(path, O_RDONLY | O_CLOEXEC) : -1;
    gzFile stream = gzdopen(descriptor, "rb");
    if (!stream)
        return REJECT(context, "cannot open the file: %s", strerror(errno));
    gzbuffer(stream, ZLIB_BUFFER_SIZE);

    file->size = (size_t)status.st_size;
    bool succeeded = !file->size        ? REJECT(context, "the file is empty")
                     : gzdirect(stream) ? map_file(context, descriptor, file)
                                        : decompress_file(context, stream, file);
    gzclose(stream);
    return succeeded;
}
