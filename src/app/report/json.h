/* A result file as JSON, for scripts without an HDF5 library. */
#ifndef UND_REPORT_JSON_H
#define UND_REPORT_JSON_H

#include "app/report/stage_view.h"

/* Returns ASCII text, or nullptr if a read fails. */
const char *und_run_view_format_json(const und_run_view *run, und_arena *arena);

#endif
