/* Runs a job across ranks, in batches. In each batch every rank runs as many work items as its
 * queue has slots; rank 0 then collects them in order, one at a time, so its memory does not grow
 * with the rank count. */
#ifndef UND_EXECUTOR_DISTRIBUTED_H
#define UND_EXECUTOR_DISTRIBUTED_H

#include "app/executor/work_queue.h"

/* Every rank ends with the same totals. On failure only rank 0 returns, to report the error. */
bool und_executor_run_distributed(und_work_queue *queue, und_checkpoint_section *section,
                                  und_execution_context *execution, void *receive_buffer,
                                  und_error *error);

#endif
