/* The error for a file that could not be written. */
#ifndef UND_IO_WRITE_ERROR_H
#define UND_IO_WRITE_ERROR_H

#include <undiffuse/error.h>

/* Always returns false. */
static inline bool und_report_write_error(const char *file, const char *cause, und_error *error)
{
    return und_fail(error, UND_FAILED,
                    "cannot write %s: %s; free disk space, or choose another output path with -o",
                    file, cause);
}

#endif
