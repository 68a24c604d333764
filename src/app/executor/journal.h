/* The progress of one sweep point. A stage's run is a fixed sequence of checkpoint sections, each a
 * job or a loop. To resume, the stage runs again and each section continues from its record. A
 * section whose record is missing or incompatible is recomputed.
 *
 * A record is a set of named blobs. "memory/INDEX/..." is an image of the INDEX-th section's
 * memory, and is valid only for the program version that wrote it. "portable/NAME/..." is written
 * by a und_state_codec, and is valid for later versions too. */
#ifndef UND_EXECUTOR_JOURNAL_H
#define UND_EXECUTOR_JOURNAL_H

#include "app/executor/execution_context.h"
#include "app/io/blob_map.h"

typedef struct und_section_progress {
    size_t count; /* the number of work items or iterations */
    size_t item_bytes, totals_bytes;
    size_t done_count;      /* how many of them are included in the totals */
    size_t in_flight_count; /* work items that have started but are not in the totals */
    double work;
} und_section_progress;

/* Decides when to save a checkpoint, and saves it. Called on the thread that runs the point. */
typedef struct und_checkpoint_policy {
    void *self;
    bool (*is_due)(void *self); /* polled every few milliseconds */
    /* Returns false if saving fails, and also if the run must stop here. */
    bool (*save)(void *self, const und_blob_map *records, und_error *error);
    /* A section that took less time is recomputed instead of recorded. */
    double min_recorded_seconds;
} und_checkpoint_policy;

/* `records` come from an earlier run, or are empty. They and `policy` must outlive the journal. */
und_journal *und_journal_new(const und_checkpoint_policy *policy, und_blob_map records,
                             und_arena *arena);

/* Returns `records` without the memory images. */
und_blob_map und_journal_select_portable(const und_blob_map *records, und_arena *arena);

/* Converts a section's state to and from fields that do not depend on its layout in memory. A field
 * whose meaning changes must get a new name. */
typedef struct und_state_codec {
    const char *name; /* unique within the sweep point; part of the checkpoint format */
    void *self;
    void (*save)(void *self, und_blob_map *fields);
    /* Returns false, leaving the state unchanged, if a field is missing or has another size. */
    bool (*restore)(void *self, const und_blob_map *fields);
} und_state_codec;

typedef struct und_checkpoint_section {
    und_section_progress progress;
    void *totals;
    const und_state_codec *codec; /* optional; replaces `totals` */
    const void *in_flight;        /* [progress.in_flight_count][progress.item_bytes] */

    und_execution_context *execution;
    und_journal *journal; /* nullptr in a nested section, or if checkpoints are disabled */
    const char *prefix;   /* of the names in its record */
    bool restored;
    double start_time;
} und_checkpoint_section;

/* The caller sets `totals` or `codec`, and the count and sizes in `progress`. The rest is restored
 * from the section's record, if there is a compatible one. */
void und_section_begin(und_checkpoint_section *section, und_execution_context *execution);
bool und_section_is_checkpoint_due(const und_checkpoint_section *section);
/* Saves a checkpoint of this section's current state and of the earlier sections. */
bool und_section_save_checkpoint(const und_checkpoint_section *section, und_error *error);
/* Returns `finished`. */
bool und_section_end(und_checkpoint_section *section, bool finished);

#endif
