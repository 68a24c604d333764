#include "app/executor/progress.h"

void und_report_progress(und_execution_context *execution, double done, double total,
                         const char *progress_unit)
{
    if (execution && execution->report_progress && progress_unit)
        execution->report_progress(execution->listener, done, total, progress_unit);
}
