#include "lib/hdf5/subprocess_check.h"

#include <errno.h>
#include <limits.h>
#include <math.h>
#include <signal.h>
#include <string.h>
#include <sys/resource.h>
#include <sys/stat.h>
#include <sys/wait.h>
#include <unistd.h>

/* The limit is on CPU time, so that a loaded machine or a slow disk does not trigger it. */
enum { MIN_CPU_SECONDS = 2, BYTES_PER_CPU_SECOND = 1 << 20 };

static double time_limit_seconds; /* 0 except in the child process */

void und_subprocess_extend_time_limit(double seconds)
{
    struct rlimit limit;
    if (time_limit_seconds == 0 || getrlimit(RLIMIT_CPU, &limit) != 0)
        return;
    time_limit_seconds += seconds;
    limit.rlim_cur = (rlim_t)fmin(time_limit_seconds, fmin(INT_MAX, (double)limit.rlim_max));
    setrlimit(RLIMIT_CPU, &limit);
}

[[noreturn]] static void run_child_process(const char *path, und_subprocess_function *function,
                                           const void *context)
{
    struct stat status = {};
    stat(path, &status);
    signal(SIGXCPU, SIG_DFL);
    time_limit_seconds = MIN_CPU_SECONDS;
    und_subprocess_extend_time_limit((double)status.st_size / BYTES_PER_CPU_SECOND);
    setrlimit(RLIMIT_CORE, &(struct rlimit){0, 0});
    sigset_t empty_set;
    sigemptyset(&empty_set);
    sigprocmask(SIG_SETMASK, &empty_set, nullptr); /* the signal-handling thread is not forked */
    close(STDERR_FILENO);                          /* the C library would print a crash report */
    und_error ignored;
    und_arena *arena = und_arena_new();
    function(path, context, arena, &ignored);
    und_arena_free(arena);
    _exit(0);
}

bool und_check_in_subprocess(const char *path, und_subprocess_function *function,
                             const void *context, und_error *error)
{
    int status = 0;
    pid_t child = fork();
    if (child == 0)
        run_child_process(path, function, context);
    if (child < 0)
        return und_fail(error, UND_FAILED, "cannot start reading %s: %s", path, strerror(errno));
    while (waitpid(child, &status, 0) < 0 && errno == EINTR)
        continue;
    return status == 0 ||
           und_fail(error, UND_BAD_INPUT,
                    "%s is damaged: the HDF5 library cannot read it; download or generate it again",
                    path);
}
