#include "lib/core/resource_limits.h"

#include <math.h>
#include <pthread.h>
#include <stdatomic.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/resource.h>
#include <undiffuse/memory.h>
#include <unistd.h>

enum { MAX_LINE_BYTES = 4096 };

/* Returns number `index` of the file's first line, or INFINITY if it is absent, "max" or -1. */
static double read_limit(const char *directory, const char *name, int index, und_arena *arena)
{
    FILE *file = fopen(und_format(arena, "%s/%s", directory, name), "re");
    if (!file)
        return INFINITY;
    char line[MAX_LINE_BYTES], *cursor = fgets(line, sizeof line, file);
    fclose(file);
    double value = 0;
    for (int i = 0; cursor && i <= index; i++)
        value = strtod(cursor, &cursor);
    return value > 0 ? value : INFINITY;
}

/* fmin ignores the NaN of a missing quota over a missing period. */
static void apply_directory(und_cgroup_limits *limits, const char *path, und_arena *arena)
{
    limits->memory_bytes =
        fmin(limits->memory_bytes, fmin(read_limit(path, "memory.max", 0, arena),
                                        read_limit(path, "memory.limit_in_bytes", 0, arena)));
    limits->cpu_count = fmin(limits->cpu_count, read_limit(path, "cpu.max", 0, arena) /
                                                    read_limit(path, "cpu.max", 1, arena));
    limits->cpu_count =
        fmin(limits->cpu_count, read_limit(path, "cpu.cfs_quota_us", 0, arena) /
                                    read_limit(path, "cpu.cfs_period_us", 0, arena));
}

/* `line` is "ID:CONTROLLERS:PATH". In a container, the mount point may be the cgroup itself, which
 * the walk to the root reaches too. */
static void apply_hierarchy(und_cgroup_limits *limits, const char *root, char *line,
                            und_arena *arena)
{
    strsep(&line, ":");
    const char *controllers = strsep(&line, ":");
    char *path = strsep(&line, "\n");
    if (!path || (*controllers && !strstr(controllers, "memory") && !strstr(controllers, "cpu")))
        return;
    for (char *end = path + strlen(path); end; end = strrchr(path, '/')) {
        *end = '\0';
        apply_directory(limits, und_format(arena, "%s/sys/fs/cgroup/%s%s", root, controllers, path),
                        arena);
    }
}

und_cgroup_limits und_read_cgroup_limits(const char *root)
{
    und_cgroup_limits limits = {INFINITY, INFINITY};
    und_arena *arena = und_arena_new();
    FILE *file = fopen(und_format(arena, "%s/proc/self/cgroup", root), "re");
    if (file) {
        for (char line[MAX_LINE_BYTES]; fgets(line, sizeof line, file);)
            apply_hierarchy(&limits, root, line, arena);
        fclose(file);
    }
    und_arena_free(arena);
    return limits;
}

static struct {
    double bytes;
    const char *source; /* completes "and ... N GB" */
} memory_limit = {.bytes = INFINITY};

static _Atomic double largest_request;

static void lower_memory_limit(double bytes, const char *source)
{
    if (bytes < memory_limit.bytes) {
        memory_limit.bytes = bytes;
        memory_limit.source = source;
    }
}

static void read_memory_limit()
{
    lower_memory_limit((double)sysconf(_SC_PHYS_PAGES) * (double)sysconf(_SC_PAGESIZE),
                       "this machine has");
    lower_memory_limit(und_read_cgroup_limits("").memory_bytes, "this job's cgroup allows");
    struct rlimit limit;
    if (getrlimit(RLIMIT_AS, &limit) == 0)
        lower_memory_limit((double)limit.rlim_cur, "`ulimit -v` allows");
    if (getrlimit(RLIMIT_DATA, &limit) == 0)
        lower_memory_limit((double)limit.rlim_cur, "`ulimit -d` allows");
}

bool und_check_memory(double bytes, const char *description, und_error *error)
{
    static pthread_once_t once = PTHREAD_ONCE_INIT;
    pthread_once(&once, read_memory_limit);
    const double bytes_per_gigabyte = 1e9;
    if (!(bytes <= memory_limit.bytes))
        return und_fail(error, UND_BAD_INPUT, "%s needs %.3g GB of memory, and %s %.3g GB",
                        description, bytes / bytes_per_gigabyte, memory_limit.source,
                        memory_limit.bytes / bytes_per_gigabyte);
    double largest = largest_request;
    while (bytes > largest && !atomic_compare_exchange_weak(&largest_request, &largest, bytes))
        continue;
    return true;
}

double und_take_largest_memory_request()
{
    return atomic_exchange(&largest_request, 0);
}
