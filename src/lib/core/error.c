#include <undiffuse/error.h>

#include <stdarg.h>
#include <stdio.h>
#include <string.h>

bool und_fail(und_error *error, und_status status, const char *format, ...)
{
    char message[UND_MESSAGE_SIZE]; /* the old message may be one of the arguments */
    va_list arguments;
    va_start(arguments, format);
    vsnprintf(message, sizeof message, format, arguments);
    va_end(arguments);

    memcpy(error->message, message, sizeof message);
    error->status = status;
    error->placed = false;
    return false;
}

/* Thread-local, since callers copy tiles and create their own. */
static thread_local und_error callback_error;

void und_callback_fail(const char *format, ...)
{
    if (callback_error.status != UND_OK)
        return;
    va_list arguments;
    va_start(arguments, format);
    vsnprintf(callback_error.message, sizeof callback_error.message, format, arguments);
    va_end(arguments);
    callback_error.status = UND_FAILED;
}

bool und_check_callback_error(und_error *error)
{
    if (callback_error.status == UND_OK)
        return true;
    *error = callback_error;
    callback_error.status = UND_OK;
    return false;
}
