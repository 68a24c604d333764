#include "data/file/csv/table.h"

bool und_file_read_csv(const read_context *context, file_buffer file, file_data *out)
{
    csv_table table = {};
    return und_csv_decode_text(context, file, &table.text) &&
           und_csv_detect_delimiter(context, &table) && und_csv_detect_header(context, &table) &&
           und_csv_detect_number_format(context, &table) &&
           und_csv_select_columns(context, &table, out) && und_csv_read_rows(context, &table, out);
}
