#ifndef UND_DATA_FILE_UNICODE_H
#define UND_DATA_FILE_UNICODE_H

#include <undiffuse/memory.h>

/* Returns `text` in Unicode normalization form C, which is `text` itself if it needs no change.
 * Returns nullptr if it is not valid UTF-8. */
const char *und_file_normalize_name(const char *text, und_arena *arena);

#endif
