#include "app/executor/resumable_loop.h"

#include "app/executor/progress.h"

bool und_resumable_loop_run(und_execution_context *execution, const und_resumable_loop *loop,
                            und_error *error)
{
    und_checkpoint_section section = {.progress.count = loop->iteration_count,
                                      .codec = loop->codec};
    und_section_begin(&section, execution);
    bool ok = true;
    while (ok && section.progress.done_count < loop->iteration_count) {
        ok = loop->run_iteration(loop->self, section.progress.done_count++, error) &&
             (!und_section_is_checkpoint_due(&section) ||
              und_section_save_checkpoint(&section, error));
        und_report_progress(execution, (double)section.progress.done_count,
                            (double)loop->iteration_count, loop->progress_unit);
    }
    return und_section_end(&section, ok);
}
