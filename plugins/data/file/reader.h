/* The parsed contents of one file, and the readers that produce them. A reader's error message
 * omits the file name, which the caller prepends. */
#ifndef UND_DATA_FILE_READER_H
#define UND_DATA_FILE_READER_H

#include <undiffuse/data.h>

/* Examples of one shape, in original units. */
typedef struct file_data {
    const char *path;
    size_t count, dim;
    und_image_shape image;
    uint8_t *bytes;     /* [count][dim] for 8-bit data, else nullptr */
    double *values;     /* [count][dim] if `bytes` is nullptr */
    const char **names; /* [dim], or nullptr */
    int32_t *labels;    /* [count], or nullptr; UND_NO_LABEL if missing */
    /* [count], to be converted to `labels`, or nullptr. An element is nullptr if missing. */
    const char **class_names;
    int bit_depth; /* of a PNG's samples, which are expanded to 0..255 if it is below 8; else 0 */
    size_t skipped_line_count; /* see und_row_counts */
    size_t buffer_bytes;       /* the temporary memory that reading the file used */
} file_data;

static inline double get_file_value(const file_data *file, size_t index)
{
    return file->bytes ? file->bytes[index] : file->values[index];
}

/* A file's bytes, which a reader may overwrite. */
typedef struct file_buffer {
    uint8_t *bytes;
    size_t size;
} file_buffer;

/* Values of the delimiter, decimal, header and channels members of format_options. */
enum { COMMA, SEMICOLON, TAB, BAR, SPACE };
enum { DECIMAL_POINT, DECIMAL_COMMA };
enum { HEADER_FIRST, HEADER_NONE };
enum { CHANNELS_FIRST, CHANNELS_LAST };

/* Unless the policy is MISSING_ERROR, a reader returns a missing value as NaN. */
typedef enum missing_policy { MISSING_ERROR, MISSING_DROP, MISSING_KEEP } missing_policy;

/* User-specified parsing options. Each int member may be UND_NO_CHOICE. */
typedef struct format_options {
    const und_node *columns, *classes;
    const char *dataset, *labels;
    size_t skip;
    int delimiter, decimal, header, channels;
    missing_policy missing;
    size_t expected_dim; /* the dimension of the stage's data, for observations; otherwise 0 */
} format_options;

typedef struct read_context {
    format_options format;
    und_arena *arena;   /* owns the resulting file_data */
    und_arena *scratch; /* freed once the file is read */
    und_error *error;
} read_context;

/* Fails if `file` has the signature of a known format that has no reader. */
bool und_file_check_supported(const read_context *context, file_buffer file);

bool und_file_read_cifar(const read_context *context, file_buffer file, file_data *out);
bool und_file_read_idx(const read_context *context, file_buffer file, file_data *out);
bool und_file_read_npy(const read_context *context, file_buffer file, file_data *out);
bool und_file_read_png(const read_context *context, file_buffer file, file_data *out);
bool und_file_read_csv(const read_context *context, file_buffer file, file_data *out);

/* Fails with UND_BAD_INPUT. */
#define REJECT(context, ...) und_fail((context)->error, UND_BAD_INPUT, __VA_ARGS__)

#endif
