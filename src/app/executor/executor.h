/* Runs a job on this process's threads or on those of all ranks, saving checkpoints when due. */
#ifndef UND_EXECUTOR_EXECUTOR_H
#define UND_EXECUTOR_EXECUTOR_H

#include "app/executor/execution_context.h"
#include "app/executor/job.h"

/* Buffers and scratch arenas for a job, which may be run repeatedly. Allocated in `arena`. */
typedef struct und_executor und_executor;
und_executor *und_executor_new(und_execution_context *execution, const und_job *job,
                               und_arena *arena);
/* If items fail, the error is that of the lowest index, and the stage must fail too. A resumed run
 * may skip any of the work, so all of the job's effects must be in its totals or in the result
 * file. */
bool und_executor_run(und_executor *executor, und_error *error);
/* The bytes that an executor for this job allocates. */
double und_executor_estimate_bytes(const und_job *job);

#endif
