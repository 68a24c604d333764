/* Format 2 is pairs of blobs, a name and its value. A reader ignores unknown names, so adding one
 * needs no new format version. Scalars are text, and arrays are little-endian. */
#include "app/runner/checkpoint_format.h"

#include "app/executor/journal.h"
#include "app/runner/checkpoint_format_1.h"
#include "config.h"

#include <stdint.h>
#include <string.h>

enum { CHECKPOINT_FORMAT_VERSION = 2 };

static const char *format_stage_prefix(size_t index, und_arena *arena)
{
    return und_format(arena, "stages/%zu/", index);
}

und_blob_list und_checkpoint_state_encode(const und_checkpoint_state *state, und_arena *arena)
{
    const und_run_progress progress = state->progress;
    und_blob_map map = {.arena = arena};
    und_blob_map_add_number(&map, "format_version", CHECKPOINT_FORMAT_VERSION);
    und_blob_map_add_text(&map, "program", PACKAGE_STRING);
    und_blob_map_add_number(&map, "stage_count", (double)state->stage_count);
    und_blob_map_add_number(&map, "started_stage_count", (double)progress.started_stage_count);
    und_blob_map_add_number(&map, "finished_point_count", (double)progress.finished_point_count);
    und_blob_map_add_number(&map, "last_point_count", (double)state->last_point_count);
    und_blob_map_add_number(&map, "seconds", state->seconds);
    und_blob_map_add_text(&map, "inputs", state->inputs ? state->inputs : "");
    for (size_t i = 0; i < state->stage_count; i++) {
        const und_stage_record *stage = &state->stages[i];
        und_blob_map fields = {.arena = arena};
        und_blob_map_add_text(&fields, "written_digest", stage->written_digest);
        und_blob_map_add_text(&fields, "resolved_digest", stage->resolved_digest);
        if (i < progress.started_stage_count) {
            und_blob_map_add_text(&fields, "settings", stage->settings);
            und_blob_map_add_text(&fields, "datasets", stage->extents.names);
            und_blob_map_add(&fields, "extents.u64", stage->extents.ranges.bytes,
                             stage->extents.ranges.size);
            if (stage->extents.checksums.bytes)
                und_blob_map_add(&fields, "checksums", stage->extents.checksums.bytes,
                                 stage->extents.checksums.size);
        }
        und_blob_map_add_all(&map, format_stage_prefix(i, arena), &fields);
    }
    und_blob_map_add_all(&map, "journal/", &state->journal);
    return (und_blob_list){map.pairs, 2 * map.count};
}

static bool decode_map(und_checkpoint_state *state, const und_blob_map *map, und_arena *arena)
{
    *state = (und_checkpoint_state){
        .progress = {und_blob_map_get_count(map, "started_stage_count"),
                     und_blob_map_get_count(map, "finished_point_count")},
        .last_point_count = und_blob_map_get_count(map, "last_point_count"),
        .seconds = und_blob_map_get_number(map, "seconds"),
        .inputs = und_blob_map_get(map, "inputs").bytes,
        .stage_count = und_blob_map_get_count(map, "stage_count"),
        .journal = und_blob_map_select(map, "journal/", arena),
    };
    const char *program = und_blob_map_get(map, "program").bytes;
    if (!program || !state->inputs || state->stage_count > map->count ||
        state->progress.started_stage_count > state->stage_count ||
        state->progress.finished_point_count > state->last_point_count)
        return false;
    if (strcmp(program, PACKAGE_STRING) != 0)
        state->journal = und_journal_select_portable(&state->journal, arena);

    state->stages = und_alloc(arena, state->stage_count, sizeof *state->stages);
    for (size_t i = 0; i < state->stage_count; i++) {
        const und_blob_map fields = und_blob_map_select(map, format_stage_prefix(i, arena), arena);
        state->stages[i] = (und_stage_record){
            .written_digest = und_blob_map_get(&fields, "written_digest").bytes,
            .resolved_digest = und_blob_map_get(&fields, "resolved_digest").bytes,
            .settings = und_blob_map_get(&fields, "settings").bytes,
            .extents = {und_blob_map_get(&fields, "datasets").bytes,
                        und_blob_map_get(&fields, "extents.u64"),
                        und_blob_map_get(&fields, "checksums")},
        };
        if (!state->stages[i].resolved_digest)
            return false;
    }
    return true;
}

bool und_checkpoint_state_decode(und_checkpoint_state *state, und_blob_list blobs, const char *path,
                                 und_arena *arena, und_error *error)
{
    if (und_checkpoint_decode_format_1(state, blobs, arena))
        return true;
    const und_blob_map map = {.count = blobs.count / 2, .pairs = (und_blob *)blobs.items};
    const double version = und_blob_map_get_number(&map, "format_version");
    if (version > CHECKPOINT_FORMAT_VERSION)
        return und_fail(error, UND_BAD_INPUT,
                        "checkpoint %s has format_version %g, but this undiffuse supports only up "
                        "to %d; install a newer version, or run without --resume to start over",
                        path, version, CHECKPOINT_FORMAT_VERSION);
    return (version == CHECKPOINT_FORMAT_VERSION && decode_map(state, &map, arena)) ||
           und_fail(error, UND_BAD_INPUT,
                    "checkpoint %s is damaged; run without --resume to start over", path);
}
