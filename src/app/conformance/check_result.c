#include "app/conformance/conformance.h"

#include <stdarg.h>
#include <stdio.h>

void und_check_record_result(und_check_context *context, bool passed, const char *format, ...)
{
    char text[UND_MESSAGE_SIZE];
    va_list arguments;
    va_start(arguments, format);
    vsnprintf(text, sizeof text, format, arguments);
    va_end(arguments);

    und_check_result **tail = &context->results;
    while (*tail)
        tail = &(*tail)->next;
    *tail = und_alloc(context->setup.arena, 1, sizeof **tail);
    (*tail)->passed = passed;
    (*tail)->text = und_format(context->setup.arena, "%s%s%s",
                               context->result_prefix ? context->result_prefix : "",
                               context->result_prefix ? ": " : "", text);
}
