#include "app/io/atomic_file.h"

#include <errno.h>
#include <fcntl.h>
#include <libgen.h>
#include <limits.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/sendfile.h>
#include <sys/stat.h>
#include <unistd.h>

/* Creates `path` only if it does not exist. Unlike mkstemp, this lets the umask set the mode. */
static int open_exclusive(const char *path)
{
    return open(path, O_RDWR | O_CREAT | O_EXCL | O_CLOEXEC, DEFFILEMODE);
}

static bool create_exclusive(const char *path)
{
    int descriptor = open_exclusive(path);
    return descriptor >= 0 && close(descriptor) == 0;
}

static bool create_temporary(und_atomic_file *file)
{
    for (long number = getpid();; number++) {
        const char *path = und_format(file->arena, "%s.%ld.partial", file->path, number);
        int descriptor = open_exclusive(path);
        if (descriptor >= 0) {
            file->temporary_path = path;
            file->descriptor = descriptor;
            return true;
        }
        if (errno != EEXIST)
            return false;
    }
}

bool und_atomic_file_is_linked(const und_atomic_file *file)
{
    struct stat opened, named;
    return file->temporary_path && fstat(file->descriptor, &opened) == 0 &&
           stat(file->temporary_path, &named) == 0 && opened.st_dev == named.st_dev &&
           opened.st_ino == named.st_ino;
}

static void remove_temporary(void *resource)
{
    const und_atomic_file *file = resource;
    const bool should_remove = !file->keep_uncommitted && und_atomic_file_is_linked(file);
    close(file->descriptor);
    if (should_remove)
        unlink(file->temporary_path);
}

static const char *resolve_destination(const char *path, und_arena *arena, und_error *error)
{
    struct stat status;
    if (*path && lstat(path, &status) != 0)
        return und_format(arena, "%s", path);
    if (stat(path, &status) != 0 || !S_ISREG(status.st_mode)) {
        und_fail(error, UND_BAD_INPUT,
                 "cannot write \"%s\": it is not a regular file; specify a regular file", path);
        return nullptr;
    }
    char resolved[PATH_MAX];
    bool is_symlink =
        lstat(path, &status) == 0 && S_ISLNK(status.st_mode) && realpath(path, resolved);
    return und_format(arena, "%s", is_symlink ? resolved : path);
}

und_atomic_file *und_atomic_file_create(const char *path, und_arena *arena, und_error *error)
{
    und_atomic_file *file = und_alloc(arena, 1, sizeof *file);
    file->arena = arena;
    file->path = resolve_destination(path, arena, error);
    if (!file->path)
        return nullptr;
    if (!create_temporary(file)) {
        und_fail(error, UND_BAD_INPUT,
                 "cannot write %s: %s; choose an existing, writable directory", path,
                 strerror(errno));
        return nullptr;
    }
    und_defer(arena, remove_temporary, file);
    return file;
}

static bool sync_path(const char *path)
{
    int descriptor = open(path, O_RDONLY | O_CLOEXEC);
    if (descriptor < 0)
        return false;
    bool synced = fsync(descriptor) == 0;
    return close(descriptor) == 0 && synced;
}

/* NFS and Lustre reject RENAME_NOREPLACE but support hard links; FAT is the reverse. */
static bool rename_no_replace(const char *from, const char *to)
{
    if (renameat2(AT_FDCWD, from, AT_FDCWD, to, RENAME_NOREPLACE) == 0)
        return true;
    return (errno == EINVAL || errno == ENOSYS) && link(from, to) == 0 && unlink(from) == 0;
}

bool und_atomic_file_rename(und_atomic_file *file, const char *path)
{
    if (!und_atomic_file_is_linked(file)) {
        errno = ENOENT;
        return false;
    }
    /* Some FUSE file systems support neither way of rename_no_replace. */
    if (!rename_no_replace(file->temporary_path, path) &&
        (errno == EEXIST || rename(file->temporary_path, path) != 0))
        return false;
    file->temporary_path = path;
    return true;
}

/* Replaces a file that has lost its name with a copy. */
static bool copy_to_new_temporary(und_atomic_file *file)
{
    const int source = file->descriptor;
    if (!create_temporary(file))
        return false;
    file->keep_uncommitted = false;
    off_t offset = 0;
    ssize_t copied_size;
    do
        copied_size = sendfile(file->descriptor, source, &offset, INT_MAX);
    while (copied_size > 0);
    const int saved_errno = errno;
    close(source);
    errno = saved_errno;
    return copied_size == 0;
}

/* Creates the backup name exclusively first, so two runs that finish together never choose the same
 * one. */
static bool rename_to_backup(const und_atomic_file *file, const char **backup_path)
{
    const char *path = file->path, *slash = strrchr(path, '/');
    const char *name = slash ? slash + 1 : path, *dot = strrchr(name, '.');
    const char *extension = dot && dot != name ? dot : name + strlen(name);
    const char *backup = nullptr;
    for (size_t number = 1; !backup || !create_exclusive(backup); number++) {
        if (backup && errno != EEXIST)
            return false;
        backup =
            und_format(file->arena, "%.*s.%zu%s", (int)(extension - path), path, number, extension);
    }
    if (rename(path, backup) == 0) {
        *backup_path = backup;
        return true;
    }
    int saved_errno = errno;
    unlink(backup);
    errno = saved_errno;
    return saved_errno == ENOENT; /* another run has just moved it */
}

static bool rename_to_destination(const und_atomic_file *file, bool replace,
                                  const char **backup_path)
{
    if (replace)
        return rename(file->temporary_path, file->path) == 0;
    while (!rename_no_replace(file->temporary_path, file->path))
        if (errno != EEXIST || !rename_to_backup(file, backup_path))
            return false;
    return true;
}

bool und_atomic_file_commit(und_atomic_file *file, bool replace, const char **backup_path,
                            und_error *error)
{
    /* Syncing can take long, so the name is checked after it. */
    for (bool is_linked = false; !is_linked;) {
        const bool is_synced = fsync(file->descriptor) == 0;
        is_linked = und_atomic_file_is_linked(file);
        if (!is_synced || (!is_linked && !copy_to_new_temporary(file)))
            return und_fail(error, UND_FAILED, "cannot write %s: %s", file->path, strerror(errno));
    }
    const char *backup = nullptr, *temporary_path = file->temporary_path;
    bool renamed = rename_to_destination(file, replace, &backup);
    file->temporary_path = nullptr; /* the file is complete, so keep it even if the rename failed */
    if (!renamed)
        return und_fail(error, UND_FAILED,
                        "cannot rename the output to %s: %s; the complete file is %s", file->path,
                        strerror(errno), temporary_path);
    /* Some file systems cannot fsync a directory; the rename has succeeded regardless. */
    sync_path(dirname(und_format(file->arena, "%s", file->path)));
    if (backup_path)
        *backup_path = backup;
    return true;
}

bool und_atomic_file_write(const und_atomic_file *file, const void *bytes, size_t size,
                           und_error *error)
{
    FILE *stream = fopen(file->temporary_path, "wbe");
    bool written = stream && fwrite(bytes, 1, size, stream) == size;
    if ((stream && fclose(stream) != 0) || !written)
        return und_fail(error, UND_FAILED, "cannot write %s: %s", file->path, strerror(errno));
    return true;
}

bool und_write_file_atomically(const char *path, const void *bytes, size_t size, und_error *error)
{
    und_arena *arena = und_arena_new();
    und_atomic_file *file = und_atomic_file_create(path, arena, error);
    bool written = file && und_atomic_file_write(file, bytes, size, error) &&
                   und_atomic_file_commit(file, true, nullptr, error);
    und_arena_free(arena);
    return written;
}

bool und_is_same_file(const char *path, const char *other_path)
{
    struct stat a, b;
    return stat(path, &a) == 0 && stat(other_path, &b) == 0 && a.st_dev == b.st_dev &&
           a.st_ino == b.st_ino;
}
