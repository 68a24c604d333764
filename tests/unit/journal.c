/* Repeatedly interrupts and resumes a mock stage: a job, a loop of jobs, and another job. */
#include "app/executor/executor.h"
#include "app/executor/resumable_loop.h"
#include "harness/assertions.h"

#include <stdatomic.h>
#include <stdint.h>
#include <undiffuse/parallel.h>

enum { WORK_ITEM_COUNT = 23, STEP_COUNT = 5, ITERATION_COUNT = 7, HASH_MULTIPLIER = 1000003 };

typedef struct mock_stage {
    und_execution_context engine;
    uint64_t total, loop_state;
    und_executor *executor;
    size_t poll_count, polls_before_stop;
    und_blob_map saved_records;
} mock_stage;

static atomic_size_t advance_count;

static bool advance_work_item(const void *, und_work_item *item, und_arena *, double *work,
                              und_error *)
{
    uint64_t *state = item->state;
    *state = (item->position ? *state : item->index) * HASH_MULTIPLIER + 1;
    item->finished = ++item->position == STEP_COUNT;
    *work += 1;
    advance_count++;
    return true;
}

/* The total is a hash that depends on the order of the work items. */
static bool collect_work_item(void *context, const und_work_item *item, und_error *)
{
    mock_stage *self = context;
    self->total = self->total * HASH_MULTIPLIER + *(const uint64_t *)item->state;
    return true;
}

static bool run_iteration(void *context, size_t index, und_error *error)
{
    mock_stage *self = context;
    self->total = self->loop_state + index;
    bool ok = und_executor_run(self->executor, error);
    self->loop_state = self->total;
    return ok;
}

static bool is_checkpoint_due(void *context)
{
    mock_stage *self = context;
    return ++self->poll_count >= self->polls_before_stop;
}

static void save_loop_state(void *state, und_blob_map *fields)
{
    und_blob_map_add(fields, "state.u64", state, sizeof(uint64_t));
}

static bool restore_loop_state(void *state, const und_blob_map *fields)
{
    const und_blob saved = und_blob_map_get(fields, "state.u64");
    if (saved.size == sizeof(uint64_t))
        *(uint64_t *)state = *(const uint64_t *)saved.bytes;
    return saved.size == sizeof(uint64_t);
}

static bool save_and_stop(void *context, const und_blob_map *records, und_error *error)
{
    ((mock_stage *)context)->saved_records = und_blob_map_copy(records, get_test_arena());
    return und_fail(error, UND_FAILED, "stopped");
}

static bool run_stage(mock_stage *self, size_t work_item_count, und_error *error)
{
    const und_checkpoint_policy policy = {
        .self = self, .is_due = is_checkpoint_due, .save = save_and_stop};
    const und_job job = {.self = self,
                         .item_count = work_item_count,
                         .state_bytes = sizeof(uint64_t),
                         .advance_item = advance_work_item,
                         .collect_item = collect_work_item,
                         .totals = &self->total,
                         .totals_bytes = sizeof self->total};
    const und_state_codec codec = {"loop", &self->loop_state, save_loop_state, restore_loop_state};
    const und_resumable_loop loop = {self, run_iteration, ITERATION_COUNT, &codec, nullptr};
    self->engine.journal = und_journal_new(&policy, self->saved_records, get_test_arena());
    self->executor = und_executor_new(&self->engine, &job, get_test_arena());
    if (!und_executor_run(self->executor, error))
        return false;
    self->loop_state = self->total;
    if (!und_resumable_loop_run(&self->engine, &loop, error))
        return false;
    self->total = self->loop_state;
    return und_executor_run(self->executor, error);
}

static void test_resume_repeats_no_work_at_any_thread_count()
{
    const int original_thread_count = und_thread_count();
    und_error error;
    mock_stage uninterrupted = {.polls_before_stop = SIZE_MAX};
    REQUIRE_OK(run_stage(&uninterrupted, WORK_ITEM_COUNT, &error), &error);

    advance_count = 0;
    size_t interruption_count = 0;
    mock_stage interrupted = {};
    do {
        und_set_thread_count(1 + (int)(interruption_count % 3));
        interrupted = (mock_stage){.polls_before_stop = 1 + interruption_count++ % 4,
                                   .saved_records = interrupted.saved_records};
    } while (!run_stage(&interrupted, WORK_ITEM_COUNT, &error));
    und_set_thread_count(original_thread_count);
    CHECK(interruption_count > 3);
    CHECK(interrupted.total == uninterrupted.total);
    CHECK_NEAR(advance_count, (ITERATION_COUNT + 2) * WORK_ITEM_COUNT * STEP_COUNT, 0);
}

static void test_record_with_different_item_count_is_recomputed()
{
    const int original_thread_count = und_thread_count();
    und_set_thread_count(1);
    und_error error;
    mock_stage uninterrupted = {.polls_before_stop = SIZE_MAX}, stopped = {.polls_before_stop = 20};
    REQUIRE_OK(run_stage(&uninterrupted, WORK_ITEM_COUNT + 1, &error), &error);
    CHECK(!run_stage(&stopped, WORK_ITEM_COUNT, &error));

    advance_count = 0;
    mock_stage resumed = {.polls_before_stop = SIZE_MAX, .saved_records = stopped.saved_records};
    REQUIRE_OK(run_stage(&resumed, WORK_ITEM_COUNT + 1, &error), &error);
    und_set_thread_count(original_thread_count);
    CHECK(resumed.total == uninterrupted.total);
    CHECK_NEAR(advance_count, (ITERATION_COUNT + 2) * (WORK_ITEM_COUNT + 1) * STEP_COUNT, 0);
}

SUITE(journal, TEST(test_resume_repeats_no_work_at_any_thread_count),
      TEST(test_record_with_different_item_count_is_recomputed))
