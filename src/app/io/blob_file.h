/* The container of a checkpoint: a checksummed list of blobs. */
#ifndef UND_IO_BLOB_FILE_H
#define UND_IO_BLOB_FILE_H

#include <undiffuse/memory.h>

typedef struct und_blob {
    const void *bytes;
    size_t size;
} und_blob;

typedef struct und_blob_list {
    const und_blob *items;
    size_t count;
} und_blob_list;

/* Replaces the file atomically. */
bool und_blob_file_write(const char *path, und_blob_list blobs, und_error *error);

/* Rejects a damaged file. Each blob is aligned, and is followed by a zero byte. */
bool und_blob_file_read(const char *path, und_arena *arena, und_blob_list *blobs, und_error *error);

#endif
