#ifndef UND_DATA_FILE_FILE_BUFFER_H
#define UND_DATA_FILE_FILE_BUFFER_H

#include "data/file/reader.h"

/* Reads a whole file, decompressing gzip. The buffer has the lifetime of context->scratch. */
bool und_file_buffer_read(const read_context *context, const char *path, file_buffer *file);

/* Returns the maximum accepted decompressed size for `size` compressed bytes. */
double und_file_get_max_expanded_size(size_t size);

#endif
