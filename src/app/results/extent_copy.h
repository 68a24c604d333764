/* Copies results from an unfinished file. A killed process can leave HDF5's metadata partly
 * written, but not the values of a flushed contiguous dataset. A checkpoint therefore records their
 * file extents, and a resumed run creates a new file and copies them into it. */
#ifndef UND_RESULTS_EXTENT_COPY_H
#define UND_RESULTS_EXTENT_COPY_H

#include "app/io/blob_file.h"
#include "app/results/writer.h"

/* A stage's datasets other than scales, in order of their paths. */
typedef struct und_stage_extents {
    const char *names;  /* one path per line; nullptr in a checkpoint of format 1 */
    und_blob ranges;    /* each one's file offset and size, as two uint64_t */
    und_blob checksums; /* see extent_checksum.h; `bytes` is nullptr in a checkpoint of format 1 */
} und_stage_extents;

/* Flushes the file and checksums the stage, which must have been begun. */
bool und_result_writer_get_extents(und_result_writer *writer, const char *stage_name,
                                   bool is_finished, und_arena *arena, und_stage_extents *extents,
                                   und_error *error);

/* Sets *is_same_layout to whether the stage's datasets have the names and sizes in `extents`. If
 * so, copies their values from the file at `source_path`. Either way, fails if they are damaged. */
bool und_result_writer_copy_extents(und_result_writer *writer, const char *stage_name,
                                    const char *source_path, und_stage_extents extents,
                                    bool *is_same_layout, und_error *error);

/* Flushes HDF5's buffers to the operating system. */
bool und_result_writer_flush(und_result_writer *writer, und_error *error);
/* Waits until the flushed data is on disk. The kernel reports a write error only once, so do not
 * retry. */
bool und_result_writer_sync(und_result_writer *writer, und_error *error);

/* Unlinks a stage from the file. With `keep_values`, its values remain at their extents,
 * unreferenced. */
void und_result_writer_drop_stage(und_result_writer *writer, const char *stage_name,
                                  bool keep_values);

#endif
