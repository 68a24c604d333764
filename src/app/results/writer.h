/* The result file of a run, written under a temporary name until it is complete. */
#ifndef UND_RESULTS_WRITER_H
#define UND_RESULTS_WRITER_H

#include "app/results/reader.h"
#include "app/results/sweep_layout.h"

/* The one top-level group that is not a stage. */
#define UND_PROVENANCE_GROUP "provenance"

typedef struct und_result_writer und_result_writer;

/* Rejects a `path` that the commit could not write. */
und_result_writer *und_result_writer_create(const char *path, und_arena *arena, und_error *error);

/* `layout` must remain valid until the stage ends. */
bool und_result_writer_begin_stage(und_result_writer *writer, const char *name,
                                   const und_sweep_layout *layout, und_error *error);
/* Prepares `outputs` for und_output_write. They must match the layout's declarations for `point`.
 */
bool und_result_writer_begin_point(und_result_writer *writer, size_t point, und_outputs *outputs,
                                   und_error *error);
/* Optional. Releases the point's datasets. */
bool und_result_writer_end_point(und_result_writer *writer, und_error *error);
bool und_result_writer_end_stage(und_result_writer *writer, und_error *error);
/* Like und_result_writer_end_stage, but derives no outputs, so the layout may have been freed. */
bool und_result_writer_close_stage(und_result_writer *writer, und_error *error);

/* Reads back one point's output of a stage that was begun; sets the shape, count and values. */
bool und_result_writer_read_output(und_result_writer *writer, const char *stage, size_t point,
                                   const char *name, und_arena *arena, und_result *result,
                                   und_error *error);

/* A reader for the file's current contents. */
const und_result_reader *und_result_writer_get_reader(const und_result_writer *writer);

/* Set an attribute of `group` ("/", a stage or "provenance"), creating the group if necessary. */
bool und_result_writer_set_text(und_result_writer *writer, const char *group, const char *key,
                                const char *text, und_error *error);
bool und_result_writer_set_number(und_result_writer *writer, const char *group, const char *key,
                                  double value, und_error *error);

/* Removes an attribute of the root group, if it exists. */
bool und_result_writer_remove_attribute(und_result_writer *writer, const char *key,
                                        und_error *error);

/* The file under its temporary name, and closing it there. */
struct und_atomic_file *und_result_writer_get_file(const und_result_writer *writer);
bool und_result_writer_close(und_result_writer *writer, und_error *error);

/* Renames the file to its destination. Unless `replace` is set, an existing file is renamed and
 * *backup_path is set to its new name. An uncommitted file is deleted with its arena. */
bool und_result_writer_commit(und_result_writer *writer, bool replace, const char **backup_path,
                              und_error *error);

#endif
