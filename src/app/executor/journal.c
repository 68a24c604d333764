#include "app/executor/journal.h"

#include <omp.h>
#include <string.h>

struct und_journal {
    const und_checkpoint_policy *policy;
    und_arena *arena;
    und_blob_map records;
    size_t next_section_index;
};

und_journal *und_journal_new(const und_checkpoint_policy *policy, und_blob_map records,
                             und_arena *arena)
{
    und_journal *journal = und_alloc(arena, 1, sizeof *journal);
    *journal = (und_journal){.policy = policy, .arena = arena, .records = records};
    return journal;
}

und_blob_map und_journal_select_portable(const und_blob_map *records, und_arena *arena)
{
    return und_blob_map_exclude(records, "memory/", arena);
}

static und_blob_map encode_section(const und_checkpoint_section *section, und_arena *arena)
{
    const und_section_progress *progress = &section->progress;
    und_blob_map fields = {.arena = arena};
    und_blob_map_add_number(&fields, "count", (double)progress->count);
    und_blob_map_add_number(&fields, "done_count", (double)progress->done_count);
    if (section->codec) {
        section->codec->save(section->codec->self, &fields);
        return fields;
    }
    und_blob_map_add_number(&fields, "work", progress->work);
    und_blob_map_add_number(&fields, "item_bytes", (double)progress->item_bytes);
    und_blob_map_add(&fields, "totals", section->totals, progress->totals_bytes);
    und_blob_map_add(&fields, "in_flight", section->in_flight,
                     progress->in_flight_count * progress->item_bytes);
    return fields;
}

static bool restore_memory(und_checkpoint_section *section, const und_blob_map *fields)
{
    und_section_progress *progress = &section->progress;
    const und_blob totals = und_blob_map_get(fields, "totals");
    const und_blob in_flight = und_blob_map_get(fields, "in_flight");
    if (und_blob_map_get_count(fields, "item_bytes") != progress->item_bytes ||
        totals.size != progress->totals_bytes)
        return false;
    if (totals.size)
        memcpy(section->totals, totals.bytes, totals.size);
    section->in_flight = in_flight.bytes;
    progress->in_flight_count = progress->item_bytes ? in_flight.size / progress->item_bytes : 0;
    progress->work = und_blob_map_get_number(fields, "work");
    return true;
}

static bool restore_section(und_checkpoint_section *section, const und_blob_map *fields)
{
    const size_t count = section->progress.count;
    const size_t done_count = und_blob_map_get_count(fields, "done_count");
    if (und_blob_map_get_count(fields, "count") != count || done_count > count ||
        !(section->codec ? section->codec->restore(section->codec->self, fields)
                         : restore_memory(section, fields)))
        return false;
    section->progress.done_count = done_count;
    return true;
}

void und_section_begin(und_checkpoint_section *section, und_execution_context *execution)
{
    und_journal *journal = execution ? execution->journal : nullptr;
    if (!journal)
        return;
    und_arena *arena = journal->arena;
    section->prefix = section->codec
                          ? und_format(arena, "portable/%s/", section->codec->name)
                          : und_format(arena, "memory/%zu/", journal->next_section_index++);
    const und_blob_map fields = und_blob_map_select(&journal->records, section->prefix, arena);
    section->restored = restore_section(section, &fields);
    /* Later sections may depend on the state that was rejected. */
    if (fields.count && !section->restored)
        journal->records = und_journal_select_portable(&journal->records, arena);
    section->execution = execution;
    section->journal = journal;
    section->start_time = omp_get_wtime();
    execution->journal = nullptr; /* a nested job is part of the enclosing loop's iteration */
}

bool und_section_is_checkpoint_due(const und_checkpoint_section *section)
{
    const und_checkpoint_policy *policy = section->journal ? section->journal->policy : nullptr;
    return policy && policy->is_due(policy->self);
}

/* Returns the journal's records, with `fields` as the record of `section`. */
static und_blob_map replace_record(const und_checkpoint_section *section, und_blob_map fields)
{
    und_blob_map records =
        und_blob_map_exclude(&section->journal->records, section->prefix, fields.arena);
    und_blob_map_add_all(&records, section->prefix, &fields);
    return records;
}

bool und_section_save_checkpoint(const und_checkpoint_section *section, und_error *error)
{
    const und_checkpoint_policy *policy = section->journal->policy;
    und_arena *arena = und_arena_new();
    const und_blob_map records = replace_record(section, encode_section(section, arena));
    bool saved = policy->save(policy->self, &records, error);
    und_arena_free(arena);
    return saved;
}

bool und_section_end(und_checkpoint_section *section, bool finished)
{
    und_journal *journal = section->journal;
    if (!journal)
        return finished;
    section->execution->journal = journal;
    bool should_record =
        omp_get_wtime() - section->start_time >= journal->policy->min_recorded_seconds;
    if (!finished || !(section->restored || should_record))
        return finished;

    section->progress.done_count = section->progress.count;
    section->progress.in_flight_count = 0;
    und_arena *scratch = und_arena_new();
    const und_blob_map fields = encode_section(section, scratch);
    /* Copied, because the stage may modify its totals later. */
    journal->records = replace_record(section, und_blob_map_copy(&fields, journal->arena));
    und_arena_free(scratch);
    return true;
}
