/* The file is a signature, the number of blobs, each one's size and bytes, and their CRC-32. The
 * integers are 64-bit and little-endian. */
#include "app/io/blob_file.h"

#include "app/io/atomic_file.h"
#include "app/io/write_error.h"

#include <errno.h>
#include <stdio.h>
#include <string.h>
#include <sys/stat.h>
#include <zlib.h>

static_assert(sizeof(size_t) == 8 && sizeof(unsigned long) == 8 &&
                  __BYTE_ORDER__ == __ORDER_LITTLE_ENDIAN__,
              "checkpoints are written in native byte order");

static const char signature[] = "undiffuse checkpoint\n";

typedef struct checksum_stream {
    FILE *file;
    unsigned long checksum;
    size_t remaining; /* bytes not yet read */
} checksum_stream;

static bool write_bytes(checksum_stream *out, const void *bytes, size_t size)
{
    if (size == 0)
        return true;
    out->checksum = crc32_z(out->checksum, bytes, size);
    return fwrite(bytes, 1, size, out->file) == size;
}

static bool read_bytes(checksum_stream *in, void *bytes, size_t size)
{
    if (size > in->remaining || fread(bytes, 1, size, in->file) != size)
        return false;
    in->remaining -= size;
    in->checksum = crc32_z(in->checksum, bytes, size);
    return true;
}

static bool write_blobs(checksum_stream *out, und_blob_list blobs)
{
    bool written = write_bytes(out, signature, sizeof signature) &&
                   write_bytes(out, &blobs.count, sizeof blobs.count);
    for (size_t i = 0; written && i < blobs.count; i++) {
        const und_blob *blob = &blobs.items[i];
        written = write_bytes(out, &blob->size, sizeof blob->size) &&
                  write_bytes(out, blob->bytes, blob->size);
    }
    unsigned long checksum = out->checksum;
    return written && write_bytes(out, &checksum, sizeof checksum);
}

static bool read_blobs(checksum_stream *in, und_arena *arena, und_blob_list *blobs)
{
    char stored_signature[sizeof signature];
    if (!read_bytes(in, stored_signature, sizeof stored_signature) ||
        memcmp(stored_signature, signature, sizeof stored_signature) != 0 ||
        !read_bytes(in, &blobs->count, sizeof blobs->count) ||
        blobs->count > in->remaining / sizeof(size_t))
        return false;
    und_blob *items = und_alloc(arena, blobs->count, sizeof *items);
    blobs->items = items;
    for (size_t i = 0; i < blobs->count; i++) {
        if (!read_bytes(in, &items[i].size, sizeof items[i].size) || items[i].size > in->remaining)
            return false;
        void *bytes = und_alloc(arena, items[i].size + 1, 1);
        items[i].bytes = bytes;
        if (!read_bytes(in, bytes, items[i].size))
            return false;
    }
    unsigned long expected = in->checksum, stored;
    return read_bytes(in, &stored, sizeof stored) && stored == expected;
}

static bool write_temporary(const und_atomic_file *file, und_blob_list blobs, und_error *error)
{
    checksum_stream out = {.file = fopen(file->temporary_path, "wbe")};
    bool written = out.file && write_blobs(&out, blobs);
    if ((out.file && fclose(out.file) != 0) || !written)
        return und_report_write_error(file->path, strerror(errno), error);
    return true;
}

bool und_blob_file_write(const char *path, und_blob_list blobs, und_error *error)
{
    und_arena *arena = und_arena_new();
    und_atomic_file *file = und_atomic_file_create(path, arena, error);
    bool written = file && write_temporary(file, blobs, error) &&
                   und_atomic_file_commit(file, true, nullptr, error);
    und_arena_free(arena);
    if (!written)
        error->status =
            UND_FAILED; /* the path was validated earlier, so this is not an input error */
    return written;
}

bool und_blob_file_read(const char *path, und_arena *arena, und_blob_list *blobs, und_error *error)
{
    checksum_stream in = {.file = fopen(path, "rbe")};
    if (!in.file)
        return und_fail(error, UND_BAD_INPUT, "cannot read %s: %s", path, strerror(errno));
    struct stat status = {};
    fstat(fileno(in.file), &status);
    in.remaining = (size_t)status.st_size;
    bool valid = read_blobs(&in, arena, blobs);
    fclose(in.file);
    return valid || und_fail(error, UND_BAD_INPUT,
                             "checkpoint %s is damaged; run without --resume to start over", path);
}
