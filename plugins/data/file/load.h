/* Loads a path into a file_list: format detection, directory traversal and label loading. */
#ifndef UND_DATA_FILE_LOAD_H
#define UND_DATA_FILE_LOAD_H

#include "data/file/reader.h"

typedef struct file_list {
    file_data *items;
    size_t count;
    size_t example_count;       /* summed over the files */
    size_t training_file_count; /* the files after these are held out */
} file_list;

/* The training or held-out source, and the experiment keys to cite in errors. */
typedef struct file_source {
    const char *path, *path_key, *labels_key;
    format_options format; /* `labels` is resolved to a full path if it names a file */
} file_source;

/* Appends the file at source->path, or the files in that directory, to `list`. */
bool und_file_load_source(const und_setup *setup, file_source *source, file_list *list);

enum { MAX_CLASSES = 1 << 16 };

#endif
