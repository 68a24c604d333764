#include "app/runner/attempt_files.h"

#include "app/io/write_error.h"
#include "app/runner/attempt_owner.h"

#include <ctype.h>
#include <dirent.h>
#include <errno.h>
#include <fcntl.h>
#include <fnmatch.h>
#include <libgen.h>
#include <limits.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/file.h>
#include <sys/stat.h>
#include <unistd.h>

static const char *const suffixes[] = {
    [UND_ATTEMPT_PARTIAL] = ".partial",
    [UND_ATTEMPT_CHECKPOINT] = ".checkpoint",
    [UND_ATTEMPT_INCOMPLETE] = ".incomplete.h5",
};

typedef struct file_lock {
    const char *path;
    int descriptor;
    const char *contents; /* identifies this process */
} file_lock;

/* A file named OUT.N followed by `suffix`. */
typedef struct attempt_entry {
    size_t attempt;
    const char *path, *suffix;
} attempt_entry;

typedef struct attempt_listing {
    size_t count;
    attempt_entry *entries; /* latest attempt first */
} attempt_listing;

const char *und_attempt_get_path(const und_attempt_files *attempts, size_t attempt,
                                 und_attempt_file_kind kind)
{
    const und_atomic_file *output_file = attempts->output_file;
    return und_format(output_file->arena, "%s.%zu%s", output_file->path, attempt, suffixes[kind]);
}

bool und_attempt_has_file(const und_attempt_files *attempts, size_t attempt,
                          und_attempt_file_kind kind)
{
    return access(und_attempt_get_path(attempts, attempt, kind), F_OK) == 0;
}

/* The previous holder may have deleted the lock file between this process's open and flock. */
static bool is_lock_file_current(const file_lock *self)
{
    struct stat opened, named;
    return fstat(self->descriptor, &opened) == 0 && stat(self->path, &named) == 0 &&
           opened.st_ino == named.st_ino;
}

/* Where locks do not exclude each other, a later run has overwritten the contents. */
static void release_lock(void *resource)
{
    const file_lock *self = resource;
    char contents[2 * HOST_NAME_MAX] = "";
    if (pread(self->descriptor, contents, sizeof contents - 1, 0) >= 0 &&
        (!*contents || strcmp(contents, self->contents) == 0) && is_lock_file_current(self))
        unlink(self->path);
    close(self->descriptor);
}

static const file_lock *acquire_lock(const und_atomic_file *output_file, und_error *error)
{
    file_lock *self = und_alloc(output_file->arena, 1, sizeof *self);
    self->path = und_format(output_file->arena, "%s.lock", output_file->path);
    for (;;) {
        self->descriptor = open(self->path, O_RDWR | O_CREAT | O_CLOEXEC, DEFFILEMODE);
        if (self->descriptor < 0) {
            und_fail(error, UND_BAD_INPUT, "cannot write %s: %s; choose another output with -o",
                     self->path, strerror(errno));
            return nullptr;
        }
        const bool is_held = flock(self->descriptor, LOCK_EX | LOCK_NB) == 0;
        bool is_busy = !is_held && errno == EWOULDBLOCK;
        if (!is_busy && (!is_held || is_lock_file_current(self)))
            break;
        close(self->descriptor);
        if (is_busy) {
            und_fail(error, UND_BAD_INPUT,
                     "another run is writing %s (%s contains its process ID and host); wait for "
                     "it, or choose another output with -o",
                     output_file->path, self->path);
            return nullptr;
        }
    }
    /* Identifies the holder to a user whose run is rejected. */
    char host[HOST_NAME_MAX + 1] = "";
    gethostname(host, HOST_NAME_MAX);
    self->contents = und_format(output_file->arena, "%ld %s\n", (long)getpid(), host);
    if (ftruncate(self->descriptor, 0) == 0)
        dprintf(self->descriptor, "%s", self->contents);
    und_defer(output_file->arena, release_lock, self);
    return self;
}

/* Parses "OUT.N" at the start of `name` into *attempt and returns the rest, or nullptr if it does
 * not match. */
static const char *parse_attempt_name(const char *name, const char *output_name, size_t *attempt)
{
    const int decimal = 10;
    size_t length = strlen(output_name);
    if (strncmp(name, output_name, length) != 0 || name[length] != '.' ||
        !isdigit((unsigned char)name[length + 1]))
        return nullptr;
    char *suffix;
    *attempt = strtoul(name + length + 1, &suffix, decimal);
    return suffix;
}

static attempt_listing list_attempts(const und_atomic_file *output_file)
{
    und_arena *arena = output_file->arena;
    const char *directory = dirname(und_format(arena, "%s", output_file->path));
    const char *output_name = basename(und_format(arena, "%s", output_file->path));
    struct dirent **names = nullptr;
    int count = scandir(directory, &names, nullptr, versionsort);
    attempt_listing listing = {
        .entries = und_alloc(arena, count > 0 ? (size_t)count : 0, sizeof(attempt_entry))};
    while (count-- > 0) {
        size_t attempt;
        const char *suffix = parse_attempt_name(names[count]->d_name, output_name, &attempt);
        if (suffix)
            listing.entries[listing.count++] = (attempt_entry){
                attempt, und_format(arena, "%s.%zu%s", output_file->path, attempt, suffix),
                und_format(arena, "%s", suffix)};
        free(names[count]);
    }
    free(names);
    return listing;
}

/* Returns nullptr unless `entry` is an owner's marker. */
static const char *get_owner_id(const attempt_entry *entry)
{
    const size_t length = strlen(UND_OWNER_SUFFIX);
    return strncmp(entry->suffix, UND_OWNER_SUFFIX, length) == 0 ? entry->suffix + length : nullptr;
}

static bool has_other_owner(attempt_listing listing, size_t attempt)
{
    for (size_t i = 0; i < listing.count; i++) {
        const attempt_entry *entry = &listing.entries[i];
        const char *id = entry->attempt == attempt ? get_owner_id(entry) : nullptr;
        if (id && und_owner_is_running(entry->path, id))
            return true;
    }
    return false;
}

void und_attempt_remove(const und_attempt_files *attempts, size_t attempt)
{
    if (has_other_owner(list_attempts(attempts->output_file), attempt))
        return;
    unlink(und_attempt_get_path(attempts, attempt, UND_ATTEMPT_INCOMPLETE));
    unlink(und_attempt_get_path(attempts, attempt, UND_ATTEMPT_CHECKPOINT));
    unlink(und_attempt_get_path(attempts, attempt, UND_ATTEMPT_PARTIAL));
}

bool und_attempt_files_rename(const und_attempt_files *attempts, und_attempt_file_kind kind)
{
    return und_atomic_file_rename(attempts->output_file,
                                  und_attempt_get_path(attempts, attempts->attempt, kind));
}

/* Whether the file is of no use once its owner has died. */
static bool is_stale(const und_attempt_files *attempts, const attempt_entry *entry)
{
    if (strcmp(entry->suffix, suffixes[UND_ATTEMPT_PARTIAL]) == 0)
        return !und_attempt_has_file(attempts, entry->attempt, UND_ATTEMPT_CHECKPOINT);
    return get_owner_id(entry) || fnmatch(".checkpoint.*.partial", entry->suffix, 0) == 0;
}

static void scan_attempts(und_attempt_files *attempts)
{
    const und_atomic_file *output_file = attempts->output_file;
    const attempt_listing listing = list_attempts(output_file);
    attempts->checkpointed_attempts = und_alloc(output_file->arena, listing.count, sizeof(size_t));
    for (size_t i = 0; i < listing.count; i++) {
        const attempt_entry *entry = &listing.entries[i];
        if (strcmp(entry->path, output_file->temporary_path) == 0)
            continue;
        if (strcmp(entry->suffix, suffixes[UND_ATTEMPT_CHECKPOINT]) == 0)
            attempts->checkpointed_attempts[attempts->checkpoint_count++] = entry->attempt;
        if (is_stale(attempts, entry) && !has_other_owner(listing, entry->attempt))
            unlink(entry->path);
        else if (entry->attempt >= attempts->attempt)
            attempts->attempt = entry->attempt + 1;
    }
}

bool und_attempt_files_open(und_attempt_files *attempts, und_atomic_file *output_file,
                            und_error *error)
{
    *attempts = (und_attempt_files){.output_file = output_file, .attempt = 1};
    if (!acquire_lock(output_file, error))
        return false;
    scan_attempts(attempts);
    und_arena *arena = output_file->arena;
    for (;; attempts->attempt++) {
        const char *marker_path =
            und_format(arena, "%s.%zu" UND_OWNER_SUFFIX "%s", output_file->path, attempts->attempt,
                       und_owner_format_id(arena));
        if (!und_owner_create_marker(marker_path, arena))
            return und_report_write_error(marker_path, strerror(errno), error);
        /* The process ID in the temporary name can equal the attempt number. */
        if (strcmp(output_file->temporary_path,
                   und_attempt_get_path(attempts, attempts->attempt, UND_ATTEMPT_PARTIAL)) == 0 ||
            und_attempt_files_rename(attempts, UND_ATTEMPT_PARTIAL))
            return true;
        if (errno != EEXIST)
            return und_report_write_error(output_file->path, strerror(errno), error);
        unlink(marker_path);
    }
}
