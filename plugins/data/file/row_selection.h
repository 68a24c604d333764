/* Drops the examples that `missing: drop` and `classes` exclude. */
#ifndef UND_DATA_FILE_ROW_SELECTION_H
#define UND_DATA_FILE_ROW_SELECTION_H

#include "data/file/load.h"

/* Compacts `list`, and sets data->rows and data->has_missing. */
bool und_file_select_rows(const und_setup *setup, const format_options *format, file_list *list,
                          und_data *data);

#endif
