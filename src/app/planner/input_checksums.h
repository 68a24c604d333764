/* The files that an experiment reads, and their checksums. */
#ifndef UND_PLANNER_INPUT_CHECKSUMS_H
#define UND_PLANNER_INPUT_CHECKSUMS_H

#include <undiffuse/memory.h>

enum { UND_DIGEST_SIZE = 65 }; /* SHA-256 in hexadecimal, plus the terminating zero */

typedef struct und_input_files und_input_files;

und_input_files *und_input_files_new(und_arena *arena);

/* Main thread. `stage_index` identifies the stage that reads the file; only the first such stage is
 * recorded. */
void und_input_files_register(und_input_files *inputs, const char *path, size_t stage_index);

/* Whether `path` is one of the inputs, under any name. */
bool und_input_files_has_path(const und_input_files *inputs, const char *path);

/* Starts computing the checksums of the files registered so far, on a background thread. */
void und_input_files_start_checksums(und_input_files *inputs);

/* Lists the files read by the first `stage_count` stages, in sha256sum format. */
const char *und_input_files_format_checksums(und_input_files *inputs, size_t stage_count,
                                             und_arena *arena);

void und_compute_digest(const char *text, char digest[UND_DIGEST_SIZE]);

#endif
