#include "app/executor/distributed.h"

#include "app/executor/progress.h"

#include <omp.h>

/* The interval at which ranks synchronize, for progress reports and checkpoints. */
static constexpr double sync_interval_seconds = 0.1;

typedef enum rank_command { CONTINUE, CHECKPOINT, GATHER } rank_command;

typedef struct rank_status {
    double work;
    bool done, failed;
} rank_status;

typedef struct distributed_batch {
    und_work_queue *queue;
    und_checkpoint_section *section;
    und_execution_context *execution;
    const und_communicator *communicator;
    size_t first, items_per_rank; /* rank r runs up to items_per_rank items from index first + r *
                                     items_per_rank */
    double work;                  /* summed over all ranks, for this batch */
    double deadline;
    rank_status local_status;
    size_t failed_rank; /* the lowest failed rank, or the rank count if none failed */
    und_error *error;
} distributed_batch;

static size_t get_first_item(const distributed_batch *self, size_t rank)
{
    size_t start = self->first + rank * self->items_per_rank, count = self->queue->job->item_count;
    return und_smaller(start, count);
}

static bool should_pause(void *context)
{
    const distributed_batch *self = context;
    return omp_get_wtime() > self->deadline || und_section_is_checkpoint_due(self->section);
}

static rank_command choose_command(distributed_batch *self)
{
    const und_job *job = self->queue->job;
    bool done = true;
    self->work = 0;
    self->failed_rank = self->communicator->rank_count;
    for (size_t rank = 0; rank < self->communicator->rank_count; rank++) {
        rank_status status = self->local_status;
        if (rank > 0)
            self->communicator->receive(rank, &status, sizeof status);
        self->work += status.work;
        if (self->failed_rank < rank)
            continue; /* this rank's items come after the failed one */
        done = done && status.done;
        if (status.failed)
            self->failed_rank = rank;
    }
    und_report_progress(self->execution, self->section->progress.work + self->work, job->total_work,
                        job->progress_unit);
    return done ? GATHER : und_section_is_checkpoint_due(self->section) ? CHECKPOINT : CONTINUE;
}

static rank_command synchronize_ranks(distributed_batch *self)
{
    rank_command command = CONTINUE;
    if (self->communicator->rank == 0)
        command = choose_command(self);
    else
        self->communicator->send(0, &self->local_status, sizeof self->local_status);
    self->communicator->broadcast(&command, sizeof command);
    return command;
}

static und_work_item_buffer gather_in_flight_items(const distributed_batch *self,
                                                   und_work_item_buffer local, und_arena *arena)
{
    const und_communicator *communicator = self->communicator;
    const size_t stride = und_work_item_get_serialized_size(self->queue->job);
    char *bytes = und_take(arena, communicator->rank_count * self->items_per_rank, stride);
    und_work_item_buffer remote = {.bytes = bytes};
    for (size_t rank = 1; rank < communicator->rank_count; rank++) {
        size_t count;
        communicator->receive(rank, &count, sizeof count);
        communicator->receive(rank, bytes + remote.count * stride, count * stride);
        remote.count += count;
    }
    return und_work_item_buffer_merge(self->queue->job, local, remote, 0, arena);
}

static bool save_checkpoint(const distributed_batch *self)
{
    const und_work_queue *queue = self->queue;
    und_arena *arena = und_arena_new();
    und_work_item_buffer in_flight = und_work_queue_serialize(queue, queue->first, arena);
    bool saved = true;
    if (self->communicator->rank > 0) {
        self->communicator->send(0, &in_flight.count, sizeof in_flight.count);
        self->communicator->send(0, in_flight.bytes,
                                 in_flight.count * und_work_item_get_serialized_size(queue->job));
    } else {
        saved = und_work_queue_save_checkpoint(queue, *self->section,
                                               gather_in_flight_items(self, in_flight, arena),
                                               self->work, self->error);
    }
    und_arena_free(arena);
    return saved;
}

static void send_results(const distributed_batch *self)
{
    const und_work_queue *queue = self->queue;
    if (self->local_status.failed)
        self->communicator->send(0, self->error, sizeof *self->error);
    for (size_t index = queue->first; !self->local_status.failed && index < queue->collected_end;
         index++)
        self->communicator->send(0, und_work_queue_get_item(queue, index)->state,
                                 queue->job->state_bytes);
}

static bool collect_results(const distributed_batch *self, void *receive_buffer)
{
    const und_job *job = self->queue->job;
    if (self->failed_rank < self->communicator->rank_count) {
        if (self->failed_rank > 0)
            self->communicator->receive(self->failed_rank, self->error, sizeof *self->error);
        return false;
    }
    for (size_t index = self->first; index < get_first_item(self, self->communicator->rank_count);
         index++) {
        size_t rank = (index - self->first) / self->items_per_rank;
        const und_work_item received = {.index = index, .finished = true, .state = receive_buffer};
        if (rank > 0)
            self->communicator->receive(rank, receive_buffer, job->state_bytes);
        if (!job->collect_item(job->self,
                               rank > 0 ? &received : und_work_queue_get_item(self->queue, index),
                               self->error))
            return false;
    }
    return true;
}

static bool run_batch(distributed_batch *self, void *receive_buffer)
{
    und_work_queue *queue = self->queue;
    const size_t rank = self->communicator->rank;
    const und_queue_callbacks callbacks = {.self = self, .should_pause = should_pause};
    und_work_queue_set_range(queue, get_first_item(self, rank), get_first_item(self, rank + 1));
    for (rank_command command = CONTINUE; command != GATHER;) {
        self->deadline = omp_get_wtime() + sync_interval_seconds;
        self->local_status.failed =
            self->local_status.failed || !und_work_queue_run(queue, &callbacks, self->error);
        self->local_status.done = self->local_status.failed || queue->collected_end == queue->end;
        self->local_status.work = queue->work_done;
        command = synchronize_ranks(self);
        if (command == CHECKPOINT && !save_checkpoint(self))
            return false;
    }
    if (rank == 0)
        return collect_results(self, receive_buffer);
    send_results(self);
    return true;
}

bool und_executor_run_distributed(und_work_queue *queue, und_checkpoint_section *section,
                                  und_execution_context *execution, void *receive_buffer,
                                  und_error *error)
{
    const und_job *job = queue->job;
    const und_communicator *communicator = execution->communicator;
    while (section->progress.done_count < job->item_count) {
        size_t even_items_per_rank =
            (job->item_count - section->progress.done_count + communicator->rank_count - 1) /
            communicator->rank_count;
        distributed_batch self = {.queue = queue,
                                  .section = section,
                                  .execution = execution,
                                  .communicator = communicator,
                                  .first = section->progress.done_count,
                                  .items_per_rank = even_items_per_rank < queue->slot_count
                                                        ? even_items_per_rank
                                                        : queue->slot_count,
                                  .error = error};
        if (!run_batch(&self, receive_buffer))
            return false;
        section->progress.done_count = get_first_item(&self, communicator->rank_count);
        section->progress.work += self.work;
        if (und_section_is_checkpoint_due(section) &&
            !und_work_queue_save_checkpoint(queue, *section, (und_work_item_buffer){}, 0, error))
            return false;
    }
    communicator->broadcast(job->totals, job->totals_bytes);
    return true;
}
