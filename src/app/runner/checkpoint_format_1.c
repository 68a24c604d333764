#include "app/runner/checkpoint_format_1.h"

#include <stdint.h>
#include <string.h>

/* The extents of each started stage follow these blobs, and then the journal's records. */
enum { PROGRAM_BLOB, HEADER_BLOB, DIGESTS_BLOB, INPUTS_BLOB, FIXED_BLOB_COUNT };
enum { PROGRESS_BLOB, TOTALS_BLOB, IN_FLIGHT_BLOB, BLOBS_PER_RECORD };
enum { DIGEST_LENGTH = 64 }; /* each digest is followed by a newline */

typedef struct file_header {
    uint64_t started_stage_count, finished_point_count, last_point_count;
    double seconds;
} file_header;

typedef struct record_header {
    uint64_t section_index, count, item_bytes, totals_bytes, done_count, in_flight_count;
    double work;
} record_header;

/* Training was the only loop (no work items) that had state. */
static void add_training_record(und_blob_map *journal, const und_blob *record)
{
    const record_header *header = record[PROGRESS_BLOB].bytes;
    if (record[PROGRESS_BLOB].size != sizeof *header || header->item_bytes || !header->totals_bytes)
        return;
    und_blob_map fields = {.arena = journal->arena};
    und_blob_map_add_number(&fields, "count", (double)header->count);
    und_blob_map_add_number(&fields, "done_count", (double)header->done_count);
    und_blob_map_add(&fields, "format_1_state", record[TOTALS_BLOB].bytes,
                     record[TOTALS_BLOB].size);
    und_blob_map_add_all(journal, "portable/training/", &fields);
}

bool und_checkpoint_decode_format_1(und_checkpoint_state *state, und_blob_list blobs,
                                    und_arena *arena)
{
    const und_blob *items = blobs.items;
    if (blobs.count < FIXED_BLOB_COUNT ||
        strcmp(items[PROGRAM_BLOB].bytes, "undiffuse 0.1.0") != 0 ||
        items[HEADER_BLOB].size != sizeof(file_header))
        return false;
    const file_header *header = items[HEADER_BLOB].bytes;
    const size_t stage_count = items[DIGESTS_BLOB].size / (DIGEST_LENGTH + 1);
    if (header->started_stage_count > und_smaller(stage_count, blobs.count - FIXED_BLOB_COUNT))
        return false;
    *state = (und_checkpoint_state){
        .progress = {header->started_stage_count, header->finished_point_count},
        .last_point_count = header->last_point_count,
        .seconds = header->seconds,
        .inputs = items[INPUTS_BLOB].bytes,
        .stage_count = stage_count,
        .stages = und_alloc(arena, stage_count, sizeof(und_stage_record)),
        .journal.arena = arena,
    };
    const char *digests = items[DIGESTS_BLOB].bytes;
    for (size_t i = 0; i < stage_count; i++)
        state->stages[i].resolved_digest =
            und_format(arena, "%.*s", DIGEST_LENGTH, digests + i * (DIGEST_LENGTH + 1));
    size_t next_blob = FIXED_BLOB_COUNT;
    for (size_t i = 0; i < header->started_stage_count; i++)
        state->stages[i].extents.ranges = items[next_blob++];
    for (; next_blob + BLOBS_PER_RECORD <= blobs.count; next_blob += BLOBS_PER_RECORD)
        add_training_record(&state->journal, &items[next_blob]);
    return true;
}
