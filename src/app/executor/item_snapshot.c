#include "app/executor/item_snapshot.h"

#include <string.h>

/* A serialized work item is this header followed by its state. */
typedef struct work_item_header {
    size_t index, position, finished;
} work_item_header;

size_t und_work_item_get_serialized_size(const und_job *job)
{
    return sizeof(work_item_header) + job->state_bytes;
}

static const char *get_serialized_item(const und_job *job, und_work_item_buffer buffer,
                                       size_t buffer_index, work_item_header *header)
{
    const char *serialized =
        (const char *)buffer.bytes + buffer_index * und_work_item_get_serialized_size(job);
    memcpy(header, serialized, sizeof *header);
    return serialized;
}

/* Returns nullptr if `buffer` has no item with this `index`. */
static const char *find_serialized_item(const und_job *job, und_work_item_buffer buffer,
                                        size_t index, work_item_header *header)
{
    for (size_t buffer_index = 0; buffer_index < buffer.count; buffer_index++) {
        const char *serialized = get_serialized_item(job, buffer, buffer_index, header);
        if (header->index == index)
            return serialized;
    }
    return nullptr;
}

void und_work_item_serialize(const und_job *job, const und_work_item *item, void *bytes,
                             size_t buffer_index)
{
    char *serialized = (char *)bytes + buffer_index * und_work_item_get_serialized_size(job);
    memcpy(serialized, &(work_item_header){item->index, item->position, item->finished},
           sizeof(work_item_header));
    memcpy(serialized + sizeof(work_item_header), item->state, job->state_bytes);
}

void und_work_item_restore(const und_job *job, und_work_item_buffer buffer, und_work_item *item)
{
    work_item_header header;
    const char *serialized = find_serialized_item(job, buffer, item->index, &header);
    if (serialized) {
        item->position = header.position;
        item->finished = header.finished;
        memcpy(item->state, serialized + sizeof header, job->state_bytes);
    }
}

und_work_item_buffer und_work_item_buffer_merge(const und_job *job, und_work_item_buffer newer,
                                                und_work_item_buffer older, size_t first,
                                                und_arena *arena)
{
    if (older.count == 0)
        return newer;
    const size_t stride = und_work_item_get_serialized_size(job);
    char *bytes = und_take(arena, newer.count + older.count, stride);
    if (newer.count)
        memcpy(bytes, newer.bytes, newer.count * stride);
    size_t count = newer.count;
    for (size_t buffer_index = 0; buffer_index < older.count; buffer_index++) {
        work_item_header header, duplicate;
        const char *serialized = get_serialized_item(job, older, buffer_index, &header);
        if (header.index >= first && !find_serialized_item(job, newer, header.index, &duplicate))
            memcpy(bytes + count++ * stride, serialized, stride);
    }
    return (und_work_item_buffer){bytes, count};
}
