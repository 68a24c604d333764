/* The files next to an unfinished output. Each attempt to produce OUT has a number N:
 *
 *     OUT.N.partial         the results so far
 *     OUT.N.checkpoint      the state to resume from
 *     OUT.N.incomplete.h5   the partial file, made readable after a stage has failed
 *     OUT.N.running.ID      see attempt_owner.h
 *
 * No attempt overwrites another's files. OUT.lock prevents concurrent attempts where locks work. */
#ifndef UND_RUNNER_ATTEMPT_FILES_H
#define UND_RUNNER_ATTEMPT_FILES_H

#include "app/io/atomic_file.h"

typedef enum und_attempt_file_kind {
    UND_ATTEMPT_PARTIAL,
    UND_ATTEMPT_CHECKPOINT,
    UND_ATTEMPT_INCOMPLETE
} und_attempt_file_kind;

typedef struct und_attempt_files {
    und_atomic_file *output_file;
    size_t attempt; /* this attempt's number, higher than all existing ones */
    size_t checkpoint_count;
    size_t *checkpointed_attempts; /* the earlier attempts that left a checkpoint, latest first */
} und_attempt_files;

/* Locks the destination of `output_file` until its arena is freed, deletes unusable files left by
 * killed runs, and renames `output_file` as a new attempt. */
bool und_attempt_files_open(und_attempt_files *attempts, und_atomic_file *output_file,
                            und_error *error);

const char *und_attempt_get_path(const und_attempt_files *attempts, size_t attempt,
                                 und_attempt_file_kind kind);
bool und_attempt_has_file(const und_attempt_files *attempts, size_t attempt,
                          und_attempt_file_kind kind);
/* Does nothing while another process is running that attempt. */
void und_attempt_remove(const und_attempt_files *attempts, size_t attempt);

/* Renames this attempt's result file to the suffix of `kind`. Sets errno on failure. */
bool und_attempt_files_rename(const und_attempt_files *attempts, und_attempt_file_kind kind);

#endif
