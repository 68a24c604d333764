#include "app/runner/attempt_owner.h"

#include <errno.h>
#include <fcntl.h>
#include <limits.h>
#include <pthread.h>
#include <semaphore.h>
#include <signal.h>
#include <stdlib.h>
#include <string.h>
#include <sys/stat.h>
#include <sys/utsname.h>
#include <time.h>
#include <unistd.h>

enum { HEARTBEAT_SECONDS = 30, LEASE_SECONDS = 600 };

typedef struct owner_marker {
    const char *path;
    sem_t stop;
    pthread_t thread;
    bool has_thread;
} owner_marker;

const char *und_owner_format_id(und_arena *arena)
{
    struct utsname host = {};
    uname(&host);
    return und_format(arena, "%ld.%s", (long)getpid(), host.nodename);
}

static void *send_heartbeats(void *context)
{
    owner_marker *self = context;
    while (sem_timedwait(&self->stop,
                         &(struct timespec){.tv_sec = time(nullptr) + HEARTBEAT_SECONDS}) != 0)
        utimensat(AT_FDCWD, self->path, nullptr, 0);
    return nullptr;
}

static void remove_marker(void *resource)
{
    owner_marker *self = resource;
    sem_post(&self->stop);
    if (self->has_thread)
        pthread_join(self->thread, nullptr);
    unlink(self->path);
}

bool und_owner_create_marker(const char *path, und_arena *arena)
{
    int descriptor = open(path, O_WRONLY | O_CREAT | O_CLOEXEC, DEFFILEMODE);
    if (descriptor < 0 || close(descriptor) != 0)
        return false;
    owner_marker *self = und_alloc(arena, 1, sizeof *self);
    self->path = path;
    sem_init(&self->stop, 0, 0);
    self->has_thread = pthread_create(&self->thread, nullptr, send_heartbeats, self) == 0;
    und_defer(arena, remove_marker, self);
    return true;
}

/* A killed process keeps its ID until its parent reaps it, but no longer has an executable. */
static bool is_process_running(long pid)
{
    und_arena *arena = und_arena_new();
    const bool is_zombie = access(und_format(arena, "/proc/%ld", pid), F_OK) == 0 &&
                           access(und_format(arena, "/proc/%ld/exe", pid), F_OK) != 0 &&
                           errno == ENOENT;
    und_arena_free(arena);
    return pid > 0 && pid <= INT_MAX && !is_zombie && (kill((pid_t)pid, 0) == 0 || errno != ESRCH);
}

bool und_owner_is_running(const char *path, const char *id)
{
    const int decimal = 10;
    char *separator;
    const long pid = strtol(id, &separator, decimal);
    struct utsname host = {};
    uname(&host);
    if (*separator == '.' && strcmp(separator + 1, host.nodename) == 0)
        return pid != getpid() && is_process_running(pid);
    struct stat status;
    return stat(path, &status) == 0 && time(nullptr) - status.st_mtime < LEASE_SECONDS;
}
