/* Error reporting: a function that fails returns false and fills in an und_error. */
#ifndef UNDIFFUSE_ERROR_H
#define UNDIFFUSE_ERROR_H

#include <undiffuse/export.h>

#define UND_PRINTF(format_index) __attribute__((format(printf, format_index, (format_index) + 1)))

/* The values are the program's exit statuses. */
typedef enum und_status {
    UND_OK = 0,
    UND_FAILED = 1,
    UND_BAD_INPUT = 2,
    UND_EXPECTATION_MISSED = 3, /* an `expect` assertion in the experiment failed */
} und_status;

enum { UND_MESSAGE_SIZE = 1024 };

typedef struct und_error {
    und_status status;
    bool placed; /* the message already has a file:line:column prefix */
    char message[UND_MESSAGE_SIZE];
} und_error;

/* Sets the status and message of *error. The message should state the problem and its fix. Always
 * returns false, to allow `return und_fail(...)`. */
UND_API bool und_fail(und_error *error, und_status status, const char *format, ...) UND_PRINTF(3);

/* Any thread. Reports an error from a callback that has no und_error, such as a model's `evaluate`.
 * The callback must still fill its outputs, for example with NAN, and return. The stage then fails
 * with the message of the first such call. */
UND_API void und_callback_fail(const char *format, ...) UND_PRINTF(1);

/* Moves the error that und_callback_fail left on this thread, if any, into *error and returns
 * false. The host calls it after each work item, and after it plans or runs a stage. */
UND_API bool und_check_callback_error(und_error *error);

#endif
