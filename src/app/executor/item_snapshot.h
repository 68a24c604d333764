/* In-flight work items, serialized into one buffer to be saved or sent. */
#ifndef UND_EXECUTOR_ITEM_SNAPSHOT_H
#define UND_EXECUTOR_ITEM_SNAPSHOT_H

#include "app/executor/job.h"

typedef struct und_work_item_buffer {
    const void *bytes; /* [count][und_work_item_get_serialized_size] */
    size_t count;
} und_work_item_buffer;

size_t und_work_item_get_serialized_size(const und_job *job);

/* Serializes `item` into element `buffer_index` of `bytes`. */
void und_work_item_serialize(const und_job *job, const und_work_item *item, void *bytes,
                             size_t buffer_index);
/* Restores the position and state of `item`, if `buffer` has an item with its index. */
void und_work_item_restore(const und_job *job, und_work_item_buffer buffer, und_work_item *item);

/* Returns the items of `newer`, plus those of `older` with index >= `first` that are not in
 * `newer`. */
und_work_item_buffer und_work_item_buffer_merge(const und_job *job, und_work_item_buffer newer,
                                                und_work_item_buffer older, size_t first,
                                                und_arena *arena);

#endif
