/* Class names, and their conversion to labels. */
#ifndef UND_DATA_FILE_CLASS_LABELS_H
#define UND_DATA_FILE_CLASS_LABELS_H

#include "data/file/load.h"

/* Returns the label that `name` spells as a number, or UND_NO_LABEL. */
int32_t und_file_parse_label(const char *name);

/* Whether `classes`, which is nullptr, a scalar or a list, contains exactly `name`. */
bool und_file_is_class_listed(const und_node *classes, const char *name);

/* Converts class names to integer labels, and sets data->classes and data->class_names. */
bool und_file_assign_labels(const und_setup *setup, file_list *list, und_data *data);

#endif
