#include "data/file/load.h"
#include "data/file/file_buffer.h"
#include "data/file/formats/array.h"
#include "data/file/unicode.h"

#include <undiffuse/hdf5.h>
#include <undiffuse/text.h>

#include <dirent.h>
#include <errno.h>
#include <fnmatch.h>
#include <math.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/stat.h>
#include <undiffuse/dynamic_array.h>

/* Where a file's labels are stored. */
typedef enum label_source { LABELS_IN_FILE, LABELS_IN_DATASET, LABELS_IN_COLUMN } label_source;

static const char hdf5_signature[] = "\x89HDF\r\n\x1a\n";

static bool matches_basename(const char *path, const char *pattern)
{
    const char *slash = strrchr(path, '/');
    return fnmatch(pattern, slash ? slash + 1 : path, FNM_CASEFOLD | FNM_EXTMATCH) == 0;
}

/* A user block, such as MATLAB's header, puts the signature at a power of two from 512. */
static bool is_hdf5(const char *path)
{
    enum { MIN_USER_BLOCK_SIZE = 512 };
    FILE *stream = fopen(path, "rb");
    if (!stream)
        return false;
    char bytes[sizeof hdf5_signature - 1];
    bool has_signature = false;
    for (long offset = 0; !has_signature && fseek(stream, offset, SEEK_SET) == 0 &&
                          fread(bytes, sizeof bytes, 1, stream) == 1;
         offset = offset ? 2 * offset : MIN_USER_BLOCK_SIZE)
        has_signature = und_starts_with(bytes, sizeof bytes, hdf5_signature);
    fclose(stream);
    return has_signature;
}

static bool read_hdf5(const read_context *context, const char *path, file_data *out)
{
    und_hdf5_array dataset;
    if (!und_hdf5_read(path, context->format.dataset, context->scratch, &dataset, context->error))
        return false;
    stored_array array = {
        .rank = dataset.rank,
        .kind = ELEMENT_FLOAT,
        .element_size = sizeof(double),
        .big_endian = __BYTE_ORDER__ == __ORDER_BIG_ENDIAN__,
        .column_major = dataset.column_major,
        .elements = {(uint8_t *)dataset.values, dataset.count * sizeof(double)},
    };
    memcpy(array.shape, dataset.shape, sizeof array.shape);
    out->buffer_bytes = array.elements.size;

    bool is_uint8 = dataset.integer_bytes == 1;
    for (size_t i = 0; is_uint8 && i < dataset.count; i++)
        is_uint8 = dataset.values[i] >= 0;
    if (is_uint8) {
        array.kind = ELEMENT_UNSIGNED;
        array.element_size = 1;
        array.elements = (file_buffer){und_take(context->scratch, dataset.count, 1), dataset.count};
        for (size_t i = 0; i < dataset.count; i++)
            array.elements.bytes[i] = (uint8_t)dataset.values[i];
    }
    return und_file_read_array(context, &array, out);
}

static bool read_detected_format(const read_context *context, const char *path, file_data *out,
                                 label_source *label_origin)
{
    if (is_hdf5(path)) {
        *label_origin = LABELS_IN_DATASET;
        return read_hdf5(context, path, out);
    }
    file_buffer file;
    if (!und_file_buffer_read(context, path, &file))
        return false;
    out->buffer_bytes = file.size;
    if (!und_file_check_supported(context, file))
        return false;
    if (context->format.dataset)
        return REJECT(context, "dataset = \"%s\" requires an HDF5 file; remove `dataset`",
                      context->format.dataset);
    if (und_starts_with(file.bytes, file.size, "\x93NUMPY"))
        return und_file_read_npy(context, file, out);
    if (und_starts_with(file.bytes, file.size, "\x89PNG"))
        return und_file_read_png(context, file, out);
    if (matches_basename(path, "*.bin?(.gz)"))
        return und_file_read_cifar(context, file, out);
    if (file.size >= 2 && file.bytes[0] == 0 && file.bytes[1] == 0)
        return und_file_read_idx(context, file, out);
    *label_origin = LABELS_IN_COLUMN;
    return und_file_read_csv(context, file, out);
}

static bool read_file(const und_setup *setup, const file_source *source, file_data *out,
                      label_source *label_origin)
{
    struct stat status;
    if (stat(source->path, &status) != 0)
        return und_refuse(setup, source->path_key, "cannot open %s: %s", source->path,
                          strerror(errno));
    if (!S_ISREG(status.st_mode))
        return und_refuse(setup, source->path_key, "%s is not a regular file", source->path);

    if (!und_note_input(setup, source->path)) /* first, so the checksum runs during the read */
        return false;
    *out = (file_data){.path = source->path};
    *label_origin = LABELS_IN_FILE;
    read_context context = {source->format, setup->arena, und_arena_new(), setup->error};
    bool succeeded = read_detected_format(&context, source->path, out, label_origin);
    und_arena_free(context.scratch);
    if (succeeded && source->format.columns && out->image.channels)
        return und_refuse(setup, "columns", "%s contains images, not columns; remove `columns`",
                          source->path);
    if (succeeded)
        return true;
    bool message_has_path = strstr(setup->error->message, source->path) != nullptr;
    return und_refuse(setup, source->path_key, "%s%s%s", message_has_path ? "" : source->path,
                      message_has_path ? "" : ": ", setup->error->message);
}

/* `key` is declared as UND_TEXT; rereads it as UND_PATH once the format shows that it is a path. */
static bool resolve_path(const und_setup *setup, const char *key, const char **path)
{
    const und_param params[] = {{.key = key, .type = UND_PATH}, {}};
    const und_node *key_node =
        und_node_with(setup->arena, nullptr, key, und_node_get(setup->node, key));
    return und_params_read(params, key_node, "data file", (void *)path, setup->arena, setup->error);
}

static bool attach_labels(const und_setup *setup, file_source *source, label_source label_origin,
                          file_data *file)
{
    file_source label_spec = {.path = source->path, .path_key = source->labels_key};
    label_spec.format = (format_options){
        .delimiter = UND_NO_CHOICE,
        .decimal = UND_NO_CHOICE,
        .header = UND_NO_CHOICE,
        .channels = UND_NO_CHOICE,
        .missing = source->format.missing == MISSING_DROP ? MISSING_DROP : MISSING_ERROR};
    if (label_origin == LABELS_IN_DATASET) {
        label_spec.format.dataset = source->format.labels;
    } else {
        if (!resolve_path(setup, source->labels_key, &source->format.labels))
            return false;
        if (!source->format.labels)
            return und_refuse(setup, "labels",
                              "the held-out examples in %s need labels too; add `%s`", source->path,
                              source->labels_key);
        label_spec.path = source->format.labels;
    }

    file_data label_file = {};
    if (!read_file(setup, &label_spec, &label_file, &label_origin))
        return false;
    const bool is_vector = label_file.dim == 1 || label_file.count == 1;
    if (!is_vector || label_file.count * label_file.dim != file->count)
        return und_refuse(setup, source->labels_key,
                          "the %zu examples need one label each, but %s contains %zu by %zu values",
                          file->count, source->format.labels, label_file.count, label_file.dim);
    file->labels = und_take(setup->arena, file->count, sizeof *file->labels);
    for (size_t i = 0; i < file->count; i++) {
        double label = get_file_value(&label_file, i);
        file->labels[i] = UND_NO_LABEL;
        if (isnan(label))
            continue;
        if (label < 0 || label >= MAX_CLASSES || label != (int32_t)label)
            return und_refuse(setup, source->labels_key,
                              "label %zu is %g; labels must be integers from 0 to %d", i + 1, label,
                              MAX_CLASSES - 1);
        file->labels[i] = (int32_t)label;
    }
    return true;
}

static bool load_file(const und_setup *setup, file_source *source, file_list *list)
{
    list->items = und_array_grow(setup->arena, list->items, list->count, sizeof *list->items);
    file_data *file = &list->items[list->count];
    label_source label_origin = LABELS_IN_FILE;
    if (!read_file(setup, source, file, &label_origin))
        return false;
    list->count++;
    list->example_count += file->count;
    return !source->format.labels || label_origin == LABELS_IN_COLUMN ||
           attach_labels(setup, source, label_origin, file);
}

static bool is_directory(const char *path)
{
    struct stat status;
    return stat(path, &status) == 0 && S_ISDIR(status.st_mode);
}

static int is_visible(const struct dirent *entry)
{
    return entry->d_name[0] != '.';
}

static bool load_directory(const und_setup *setup, const file_source *source,
                           const char *class_name, file_list *list);

static bool load_entry(const und_setup *setup, file_source entry, const char *class_name,
                       file_list *list)
{
    if (is_directory(entry.path))
        return class_name ? und_refuse(setup, entry.path_key,
                                       "%s is nested too deeply; use a directory of images, or one "
                                       "with a subdirectory for each class",
                                       entry.path)
                          : load_directory(setup, &entry, strrchr(entry.path, '/') + 1, list);
    if (matches_basename(entry.path, "*.@(jpg|jpeg|gif|bmp|tif|tiff|webp)"))
        return und_refuse(setup, entry.path_key,
                          "%s is not a PNG; convert it, or move it out of the directory",
                          entry.path);
    if (!matches_basename(entry.path, "@(*.png|data_batch_*.bin?(.gz))"))
        return true;
    if (!load_file(setup, &entry, list))
        return false;
    file_data *file = &list->items[list->count - 1];
    if (!class_name || file->labels || file->count != 1)
        return true;
    class_name = und_file_normalize_name(class_name, setup->arena);
    if (!class_name)
        return und_refuse(setup, entry.path_key,
                          "the directory name of %s is not valid UTF-8; rename it", entry.path);
    file->class_names = und_copy(setup->arena, (const void *)&class_name, 1, sizeof class_name);
    return true;
}

static bool load_directory(const und_setup *setup, const file_source *source,
                           const char *class_name, file_list *list)
{
    struct dirent **entries;
    int count = scandir(source->path, &entries, is_visible, versionsort);
    if (count < 0)
        return und_refuse(setup, source->path_key, "cannot open %s: %s", source->path,
                          strerror(errno));
    bool succeeded = true;
    for (int i = 0; i < count; i++) {
        file_source entry = *source;
        entry.path = und_format(setup->arena, "%s/%s", source->path, entries[i]->d_name);
        succeeded = succeeded && load_entry(setup, entry, class_name, list);
        free(entries[i]);
    }
    free((void *)entries);
    return succeeded;
}

bool und_file_load_source(const und_setup *setup, file_source *source, file_list *list)
{
    if (!is_directory(source->path))
        return load_file(setup, source, list);
    if (source->format.labels)
        return und_refuse(
            setup, source->labels_key,
            "%s is a directory, so its labels are the names of its subdirectories; remove `%s`",
            source->path, source->labels_key);
    const size_t initial_count = list->count;
    return load_directory(setup, source, nullptr, list) &&
           (list->count > initial_count ||
            und_refuse(setup, source->path_key,
                       "%s contains no PNG files or CIFAR-10 training batches; name one file in it",
                       source->path));
}
