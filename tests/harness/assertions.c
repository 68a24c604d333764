#include "harness/assertions.h"

#include <ftw.h>
#include <math.h>
#include <stdarg.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

static und_arena *arena;
static char *directory;
static char context[UND_MESSAGE_SIZE];

und_arena *get_test_arena()
{
    if (!arena)
        arena = und_arena_new();
    return arena;
}

const char *get_test_directory()
{
    if (!directory)
        directory = mkdtemp(und_format(get_test_arena(), "%s/undiffuse-test-XXXXXX", P_tmpdir));
    if (!directory)
        abort_test("cannot create a temporary directory in " P_tmpdir, __FILE__, __LINE__);
    return directory;
}

static int remove_entry(const char *path, const struct stat *, int, struct FTW *)
{
    return remove(path);
}

void free_test_resources()
{
    enum { MAX_OPEN_DIRECTORIES = 8 };
    if (directory)
        nftw(directory, remove_entry, MAX_OPEN_DIRECTORIES, FTW_DEPTH | FTW_PHYS);
    und_arena_free(arena);
    arena = nullptr;
    directory = nullptr;
    context[0] = '\0';
}

void set_test_context(const char *format, ...)
{
    va_list arguments;
    va_start(arguments, format);
    vsnprintf(context, sizeof context, format, arguments);
    va_end(arguments);
}

static void report_assertion(bool passed, const char *message, const char *file, int line,
                             bool fatal)
{
    if (!passed && context[0])
        message = und_format(get_test_arena(), "%s [%s]", message, context);
    CU_assertImplementation(passed, (unsigned)line, message, file, "", fatal);
}

bool check_true(bool condition, const char *expression, const char *file, int line)
{
    report_assertion(condition, expression, file, line, false);
    return condition;
}

bool check_near(double value, double expected, double tolerance, const char *expression,
                const char *file, int line)
{
    bool is_near = value == expected || fabs(value - expected) <= tolerance;
    if (!is_near)
        expression = und_format(get_test_arena(), "%s is %.15g, not %.15g +- %.3g", expression,
                                value, expected, tolerance);
    return check_true(is_near, expression, file, line);
}

bool check_contains(const char *text, const char *substring, const char *file, int line)
{
    return check_true(strstr(text, substring),
                      und_format(get_test_arena(), "\"%s\" is not in: %s", substring, text), file,
                      line);
}

void require_ok(bool succeeded, const und_error *error, const char *file, int line)
{
    if (!succeeded)
        abort_test(error->message, file, line);
}

[[noreturn]] void abort_test(const char *reason, const char *file, int line)
{
    report_assertion(false, reason, file, line, true);
    abort(); /* not reached: CUnit jumps out of a fatal failure */
}
