/* Tables and images from files. */
#include "data/file/class_labels.h"
#include "data/file/row_selection.h"
#include "data/file/scaling.h"
#include "data/file/symbols.h"

#include <undiffuse/plugin.h>

#include <math.h>
#include <string.h>

static const char *const delimiter_names[] = {"comma", "semicolon", "tab", "bar", "space", nullptr};
static const char *const decimal_names[] = {"point", "comma", nullptr};
static const char *const header_names[] = {"first", "none", nullptr};
static const char *const missing_names[] = {"error", "drop", nullptr};
static const char *const channel_names[] = {"first", "last", nullptr};
static const char *const binarize_method_names[] = {"threshold", "sampling", nullptr};

enum { GRAY_CHANNELS = 1, RGB_CHANNELS = 3 };

typedef struct file_plugin {
    const char *path, *test_path, *test_dataset, *test_labels;
    double test_fraction;
    int missing;
    format_options format;
    und_array shape, crop;
    scaling_options scaling;
    example_set set;
} file_plugin;

static bool load_sources(file_plugin *self, const und_setup *setup)
{
    example_set *set = &self->set;
    self->format.missing = self->missing != UND_NO_CHOICE ? (missing_policy)self->missing
                           : setup->allows_missing        ? MISSING_KEEP
                                                          : MISSING_ERROR;
    self->format.expected_dim = setup->data ? setup->data->dim : 0;
    file_source training = {self->path, "path", "labels", self->format};
    if (!und_file_load_source(setup, &training, &set->files))
        return false;
    set->files.training_file_count = set->files.count;
    self->format.labels = training.format.labels;
    if (!self->test_path && !self->test_dataset)
        return !self->test_labels ||
               und_refuse(setup, "test_labels",
                          "test_labels = \"%s\" requires test_path or test_dataset",
                          self->test_labels);
    if (self->test_fraction > 0)
        return und_refuse(setup, "test_fraction",
                          "test_fraction = %g cannot be combined with %s; remove test_fraction",
                          self->test_fraction, self->test_path ? "test_path" : "test_dataset");
    if (!self->test_path && self->format.labels && !self->test_labels)
        return und_refuse(setup, "labels",
                          "test_dataset = \"%s\" needs labels too; add `test_labels`",
                          self->test_dataset);

    file_source test = {self->test_path ? self->test_path : self->path,
                        self->test_path ? "test_path" : "test_dataset", "test_labels",
                        self->format};
    test.format.dataset = self->test_dataset ? self->test_dataset : self->format.dataset;
    test.format.labels = self->test_labels ? self->test_labels : self->format.labels;
    if (!und_file_load_source(setup, &test, &set->files))
        return false;
    self->test_labels = self->test_labels ? test.format.labels : nullptr;
    return true;
}

/* Parses the last `max_count` or fewer of [channels, rows, columns]. A single number sets both rows
 * and columns. */
static bool parse_image_shape(const und_setup *setup, const char *key, const und_array *sizes,
                              size_t max_count, und_image_shape *image)
{
    bool is_valid = sizes->rank <= 1 && sizes->count <= max_count;
    for (size_t i = 0; i < sizes->count; i++)
        is_valid &= sizes->values[i] == floor(sizes->values[i]);
    if (!is_valid)
        return und_refuse(setup, key,
                          "%s must be one integer, or integers [%srows, columns]; got a rank-%zu "
                          "array of %zu values",
                          key, max_count > 2 ? "channels, " : "", sizes->rank, sizes->count);
    image->columns = (size_t)sizes->values[sizes->count - 1];
    image->rows = sizes->count > 1 ? (size_t)sizes->values[sizes->count - 2] : image->columns;
    image->channels = sizes->count > 2 ? (size_t)sizes->values[0] : image->channels;
    return true;
}

static bool reshape_rows(file_plugin *self, const und_setup *setup)
{
    und_image_shape image = {.channels = 1};
    if (!parse_image_shape(setup, "shape", &self->shape, 3, &image))
        return false;
    const file_list *list = &self->set.files;
    for (file_data *file = list->items; file < list->items + list->count; file++) {
        if (file->image.channels)
            return und_refuse(setup, "shape", "%s already contains images; remove `shape`",
                              file->path);
        if ((double)image.channels * (double)image.rows * (double)image.columns !=
            (double)file->dim)
            return und_refuse(
                setup, "shape",
                "the rows of %s have %zu values, which does not match shape = %zu x %zu x %zu",
                file->path, file->dim, image.channels, image.rows, image.columns);
        file->image = image;
        file->names = nullptr;
    }
    return true;
}

static const char *format_file_shape(const file_data *file, und_arena *arena)
{
    const und_image_shape *image = &file->image;
    return image->channels ? und_format(arena, "%s has %simages of %zu x %zu x %zu", file->path,
                                        file->bytes ? "8-bit " : "", image->channels, image->rows,
                                        image->columns)
                           : und_format(arena, "%s has %zu columns", file->path, file->dim);
}

static bool check_compatible_shapes(const file_data *a, const file_data *b, bool cropped,
                                    const und_setup *setup)
{
    const size_t channels[] = {a->image.channels, b->image.channels};
    bool is_compatible = a->dim == b->dim && !channels[1];
    if (channels[0]) {
        bool same_size = a->image.rows == b->image.rows && a->image.columns == b->image.columns;
        bool is_gray_and_rgb = channels[0] + channels[1] == GRAY_CHANNELS + RGB_CHANNELS &&
                               (channels[0] == GRAY_CHANNELS || channels[0] == RGB_CHANNELS);
        is_compatible = (channels[0] == channels[1] || is_gray_and_rgb) && (same_size || cropped) &&
                        !a->bytes == !b->bytes;
    }
    if (!is_compatible)
        return und_refuse(setup, nullptr, "%s, but %s; use files of the same shape and type%s",
                          format_file_shape(a, setup->arena), format_file_shape(b, setup->arena),
                          channels[0] ? ", or add `crop` if only their sizes differ" : "");
    for (size_t i = 0; a->names && b->names && i < a->dim; i++)
        if (strcmp(a->names[i], b->names[i]) != 0)
            return und_refuse(setup, nullptr,
                              "%s has the column \"%s\" where %s has \"%s\"; list them by name in "
                              "`columns`",
                              a->path, a->names[i], b->path, b->names[i]);
    return true;
}

static bool resolve_shape(file_plugin *self, const und_setup *setup)
{
    example_set *set = &self->set;
    const file_data *first = set->files.items;
    set->cropped = self->crop.count > 0;
    set->image = first->image;
    if (set->cropped && !first->image.channels)
        return und_refuse(setup, "crop", "crop requires images, but %s is a table; set `shape`",
                          first->path);
    if (set->cropped && !parse_image_shape(setup, "crop", &self->crop, 2, &set->image))
        return false;
    for (const file_data *file = first; file < first + set->files.count; file++) {
        if (!check_compatible_shapes(first, file, set->cropped, setup))
            return false;
        if (file->image.channels > set->image.channels)
            set->image.channels = file->image.channels;
    }
    const und_image_shape *image = &set->image;
    set->dim = image->channels ? image->channels * image->rows * image->columns : first->dim;
    return set->dim <= UND_MAX_DIM ||
           und_refuse(setup, "crop", "each image has %zu values, and the limit is %d; set `crop`",
                      set->dim, UND_MAX_DIM);
}

static bool split_examples(file_plugin *self, const und_setup *setup, und_data *data)
{
    example_set *set = &self->set;
    for (size_t i = 0; i < set->files.training_file_count; i++)
        set->count += set->files.items[i].count;
    const size_t example_count = set->files.example_count;
    const double requested_count = self->test_fraction * (double)example_count;
    if (requested_count > 0 && requested_count < 1 && set->cropped) {
        set->strip_fraction = self->test_fraction;
    } else if (requested_count > 0) {
        size_t test_count = (size_t)fmax(1, round(requested_count));
        if (test_count >= example_count)
            return und_refuse(
                setup, "test_fraction",
                "test_fraction = %g leaves none of the %zu examples for training; lower it",
                self->test_fraction, example_count);
        und_example_set_hold_out(set, test_count, setup->arena);
    }
    data->count = set->count;
    data->test_count = set->strip_fraction > 0 ? example_count : example_count - set->count;
    return true;
}

static bool check_crop(const example_set *set, const und_setup *setup)
{
    const file_list *list = &set->files;
    for (const file_data *file = list->items; file < list->items + list->count; file++) {
        if (file->image.rows < set->image.rows || file->image.columns < set->image.columns)
            return und_refuse(setup, "crop", "%s, which is smaller than crop = [%zu, %zu]",
                              format_file_shape(file, setup->arena), set->image.rows,
                              set->image.columns);
        size_t strip_rows = und_example_set_count_strip_rows(set, file);
        if (set->strip_fraction > 0 &&
            (strip_rows < set->image.rows || file->image.rows - strip_rows < set->image.rows))
            return und_refuse(setup, "test_fraction",
                              "test_fraction = %g is less than one image, so a strip of each is "
                              "held out, but splitting off %zu of the %zu rows of %s leaves a part "
                              "with fewer than the crop's %zu rows; change test_fraction or crop",
                              set->strip_fraction, strip_rows, file->image.rows, file->path,
                              set->image.rows);
    }
    return true;
}

/* Initial states and observations are matched to the data's columns by index, not by name. */
static bool check_column_order(const und_setup *setup, const und_data *data)
{
    const und_data *model_data = setup->data;
    if (!model_data || !model_data->names || !data->names || model_data->dim != data->dim)
        return true;
    size_t i = 0;
    while (i < data->dim && strcmp(data->names[i], model_data->names[i]) == 0)
        i++;
    for (size_t j = i + 1; j < data->dim; j++)
        if (strcmp(data->names[i], model_data->names[j]) == 0)
            return und_refuse(setup, "path",
                              "\"%s\" is column %zu here but column %zu in the data; list them in "
                              "the data's order in `columns`",
                              data->names[i], i + 1, j + 1);
    return true;
}

/* Every file's examples stay in memory, and each file's buffer is freed before the next is read. */
static size_t estimate_peak_bytes(const file_list *list)
{
    /* A class name has a pointer, a copy of it for sorting, and a vector-aligned string. */
    enum { CLASS_NAME_BYTES = 64 };
    size_t example_bytes = 0;
    size_t buffer_bytes = 0;
    for (const file_data *file = list->items; file < list->items + list->count; file++) {
        example_bytes += file->count * (file->dim * (file->bytes ? 1 : sizeof(double)) +
                                        (file->class_names ? CLASS_NAME_BYTES : 0));
        buffer_bytes = und_larger(buffer_bytes, file->buffer_bytes);
    }
    return example_bytes + buffer_bytes;
}

static bool load_examples(file_plugin *self, const und_setup *setup, und_data *data)
{
    file_list *files = &self->set.files;
    if (!load_sources(self, setup))
        return false;
    data->peak_bytes = estimate_peak_bytes(files);
    und_file_restore_png_samples(&self->scaling, files);
    const size_t symbol_count = self->scaling.symbol_count;
    if (symbol_count < 2)
        return und_refuse(setup, "symbols", "symbols = %zu, but at least 2 are required",
                          symbol_count);
    /* Symbols are checked before rows are dropped, so that an error gives the stored position. */
    return (symbol_count == UND_UNSET || self->scaling.binarize ||
            und_file_check_symbols(setup, files, symbol_count)) &&
           und_file_select_rows(setup, &self->format, files, data);
}

static bool create_file(void *fields, const und_setup *setup, und_data *data)
{
    file_plugin *self = fields;
    example_set *set = &self->set;
    if (!load_examples(self, setup, data) || (self->shape.count && !reshape_rows(self, setup)) ||
        !resolve_shape(self, setup) || !split_examples(self, setup, data) ||
        !check_crop(set, setup) || !und_file_assign_labels(setup, &set->files, data))
        return false;
    und_example_set_build_index(set, setup->arena);

    data->self = set;
    data->read = und_example_set_read_row;
    data->dim = set->dim;
    data->image = set->image;
    data->cropped = set->cropped;
    data->names = set->files.items->names;
    return check_column_order(setup, data) &&
           und_example_set_configure_scaling(setup, &self->scaling, set, data);
}

static const und_param file_params[] = {
    {.key = "path",
     .type = UND_PATH,
     .offset = offsetof(file_plugin, path),
     .required = true,
     .help = "a table (text, .npy, HDF5), images (IDX, .npy, HDF5, PNG, CIFAR-10), or a directory "
             "of images"},
    {.key = "test_path",
     .type = UND_PATH,
     .offset = offsetof(file_plugin, test_path),
     .help = "held-out examples of the same kind"},
    {.key = "test_fraction",
     .type = UND_REAL,
     .offset = offsetof(file_plugin, test_fraction),
     .fallback = "0",
     .bounds = UND_NON_NEGATIVE,
     .max = 1,
     .help = "the fraction of the examples to hold out, selected with a fixed seed"},
    {.key = "dataset",
     .type = UND_TEXT,
     .offset = offsetof(file_plugin, format.dataset),
     .help = "HDF5: the array to read, if there are several"},
    {.key = "test_dataset",
     .type = UND_TEXT,
     .offset = offsetof(file_plugin, test_dataset),
     .help = "HDF5: the array of held-out examples"},
    {.key = "columns",
     .type = UND_ANY,
     .offset = offsetof(file_plugin, format.columns),
     .help = "the columns to use, by name or by number from 1; by default all"},
    {.key = "labels",
     .type = UND_TEXT,
     .offset = offsetof(file_plugin, format.labels),
     .help =
         "the class labels: a column of a text table, a dataset of an HDF5 file, or else a file"},
    {.key = "test_labels",
     .type = UND_TEXT,
     .offset = offsetof(file_plugin, test_labels),
     .help = "the class labels of the held-out examples, if different from `labels`"},
    {.key = "classes",
     .type = UND_ANY,
     .offset = offsetof(file_plugin, format.classes),
     .help = "the classes to keep, by name or number; by default all"},
    {.key = "missing",
     .type = UND_CHOICE,
     .offset = offsetof(file_plugin, missing),
     .choices = missing_names,
     .help = "what to do with an example that has a missing value; by default an error, except in "
             "the observations of `inpaint`"},
    {.key = "symbols",
     .type = UND_COUNT,
     .offset = offsetof(file_plugin, scaling.symbol_count),
     .bounds = UND_POSITIVE,
     .max = MAX_SYMBOLS,
     .help = "read categorical data: the number K of symbols, which are the integers 0 to K - 1"},
    {.key = "standardize",
     .type = UND_FLAG,
     .offset = offsetof(file_plugin, scaling.standardize),
     .help = "normalize to zero mean and unit variance, pooled over an image; on by default except "
             "for binary data and 8-bit images"},
    {.key = "dequantize",
     .type = UND_FLAG,
     .offset = offsetof(file_plugin, scaling.dequantize),
     .help = "add uniform noise one quantization step wide; on by default for quantized images"},
    {.key = "binarize",
     .type = UND_FLAG,
     .offset = offsetof(file_plugin, scaling.binarize),
     .help = "convert each value to 0 or 1"},
    {.key = "binarize_by",
     .type = UND_CHOICE,
     .offset = offsetof(file_plugin, scaling.binarize_by),
     .choices = binarize_method_names,
     .fallback = "threshold",
     .help = "threshold at mid-gray, or sample once with the intensity as the probability of 1"},
    {.key = "crop",
     .type = UND_REALS,
     .offset = offsetof(file_plugin, crop),
     .bounds = UND_POSITIVE,
     .max = UND_MAX_DIM,
     .help = "take random crops of this side length, or [rows, columns], from the images"},
    {.key = "shape",
     .type = UND_REALS,
     .offset = offsetof(file_plugin, shape),
     .bounds = UND_POSITIVE,
     .max = UND_MAX_DIM,
     .help = "read a table's rows as images of [rows, columns] or [channels, rows, columns]"},
    {.key = "channels",
     .type = UND_CHOICE,
     .offset = offsetof(file_plugin, format.channels),
     .choices = channel_names,
     .help = "the position of the channel axis in an array of images; by default the short axis"},
    {.key = "delimiter",
     .type = UND_CHOICE,
     .offset = offsetof(file_plugin, format.delimiter),
     .choices = delimiter_names,
     .help = "text: the field delimiter; detected by default"},
    {.key = "decimal",
     .type = UND_CHOICE,
     .offset = offsetof(file_plugin, format.decimal),
     .choices = decimal_names,
     .help = "text: the decimal separator; detected by default"},
    {.key = "header",
     .type = UND_CHOICE,
     .offset = offsetof(file_plugin, format.header),
     .choices = header_names,
     .help = "text: whether the first row names the columns; detected by default"},
    {.key = "skip",
     .type = UND_COUNT,
     .offset = offsetof(file_plugin, format.skip),
     .fallback = "0",
     .help = "text: the number of leading lines to skip"},
    {},
};

const und_plugin undiffuse_plugin = {
    .abi_version = UND_ABI_VERSION,
    .kind = UND_DATA,
    .name = "file",
    .summary = "a table or a set of images",
    .params = file_params,
    .size = sizeof(file_plugin),
    .create.data = create_file,
};
