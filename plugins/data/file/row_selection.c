#include "data/file/row_selection.h"
#include "data/file/class_labels.h"
#include "data/file/unicode.h"

#include <math.h>
#include <string.h>

typedef struct selected_class {
    const char *name;
    int32_t label; /* UND_NO_LABEL unless `name` is a number */
    bool has_training_example;
} selected_class;

typedef struct row_filter {
    missing_policy missing;
    selected_class *classes;
    size_t class_count; /* 0 to keep all classes */
} row_filter;

static bool parse_classes(const und_setup *setup, const und_node *list, row_filter *filter)
{
    filter->class_count = list->kind == UND_LIST ? list->count : 1;
    if (!filter->class_count)
        return und_refuse(setup, "classes", "`classes` is empty; list at least one class");
    filter->classes = und_alloc(setup->arena, filter->class_count, sizeof *filter->classes);
    for (size_t i = 0; i < filter->class_count; i++) {
        const und_node *item = list->kind == UND_LIST ? list->items[i] : list;
        const char *name =
            item->kind == UND_SCALAR ? und_file_normalize_name(item->text, setup->arena) : nullptr;
        if (!name || !*name)
            return und_refuse(setup, "classes",
                              "item %zu of `classes` must be a class name or a number", i + 1);
        filter->classes[i] = (selected_class){.name = name, .label = und_file_parse_label(name)};
    }
    return true;
}

static bool match_class(row_filter *filter, const file_data *file, size_t row, bool is_training)
{
    const char *name = file->class_names ? file->class_names[row] : nullptr;
    const int32_t label = name           ? und_file_parse_label(name)
                          : file->labels ? file->labels[row]
                                         : UND_NO_LABEL;
    bool is_selected = false;
    for (selected_class *c = filter->classes; c < filter->classes + filter->class_count; c++)
        if (label != UND_NO_LABEL ? label == c->label : name && strcmp(name, c->name) == 0) {
            c->has_training_example |= is_training;
            is_selected = true;
        }
    return is_selected;
}

static bool has_missing_cell(const file_data *file, size_t row)
{
    bool is_missing = (file->class_names && !file->class_names[row]) ||
                      (file->labels && file->labels[row] == UND_NO_LABEL);
    for (size_t i = 0; file->values && i < file->dim; i++)
        is_missing |= isnan(file->values[row * file->dim + i]) != 0;
    return is_missing;
}

static void move_row(file_data *file, size_t source, size_t destination)
{
    const size_t dim = file->dim;
    if (file->bytes)
        memcpy(file->bytes + destination * dim, file->bytes + source * dim, dim);
    else
        memcpy(file->values + destination * dim, file->values + source * dim, dim * sizeof(double));
    if (file->labels)
        file->labels[destination] = file->labels[source];
    if (file->class_names)
        file->class_names[destination] = file->class_names[source];
}

static void filter_file(row_filter *filter, file_data *file, bool is_training, und_data *data)
{
    size_t kept_count = 0;
    for (size_t row = 0; row < file->count; row++) {
        const bool is_missing = filter->missing != MISSING_ERROR && has_missing_cell(file, row);
        if (is_missing && filter->missing == MISSING_DROP) {
            data->rows.missing++;
        } else if (filter->class_count && !match_class(filter, file, row, is_training)) {
            data->rows.other_class++;
        } else {
            data->has_missing |= is_missing;
            if (kept_count != row)
                move_row(file, row, kept_count);
            kept_count++;
        }
    }
    data->rows.read += file->count;
    data->rows.skipped_lines += file->skipped_line_count;
    file->count = kept_count;
}

bool und_file_select_rows(const und_setup *setup, const format_options *format, file_list *list,
                          und_data *data)
{
    row_filter filter = {.missing = format->missing};
    if (format->classes && !parse_classes(setup, format->classes, &filter))
        return false;
    file_list kept = {.items = list->items};
    bool has_labels = false;
    for (size_t i = 0; i < list->count; i++) {
        file_data file = list->items[i];
        has_labels |= file.labels || file.class_names;
        filter_file(&filter, &file, i < list->training_file_count, data);
        if (!file.count)
            continue;
        kept.items[kept.count++] = file;
        kept.example_count += file.count;
        kept.training_file_count += i < list->training_file_count;
    }
    if (filter.class_count && !has_labels)
        return und_refuse(setup, "classes", "`classes` requires labeled examples; set `labels`");
    for (const selected_class *c = filter.classes; c && c < filter.classes + filter.class_count;
         c++)
        if (!c->has_training_example)
            return und_refuse(setup, "classes",
                              "no training example has the class \"%s\"; remove it from `classes`. "
                              "Without `classes`, `undiffuse check` lists the data's classes",
                              c->name);
    const bool lost_test_set =
        list->count > list->training_file_count && kept.count == kept.training_file_count;
    if (!kept.training_file_count || lost_test_set)
        return und_refuse(setup, data->rows.missing ? "missing" : "classes",
                          "no %s example remains: %zu have a missing value, and %zu another class; "
                          "change `columns` or `classes`",
                          kept.training_file_count ? "held-out" : "training", data->rows.missing,
                          data->rows.other_class);
    *list = kept;
    return true;
}
