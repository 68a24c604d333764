/* Progress reports of a running stage. */
#ifndef UND_EXECUTOR_PROGRESS_H
#define UND_EXECUTOR_PROGRESS_H

#include "app/executor/execution_context.h"

/* Reports nothing if `execution` or `progress_unit` is nullptr. */
void und_report_progress(und_execution_context *execution, double done, double total,
                         const char *progress_unit);

#endif
