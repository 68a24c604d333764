#include "app/executor/crash_context.h"

und_crash_context *und_get_crash_context()
{
    static und_crash_context context;
    return &context;
}
