/* A file that is written under a temporary name in its destination directory, and renamed when
 * complete. */
#ifndef UND_IO_ATOMIC_FILE_H
#define UND_IO_ATOMIC_FILE_H

#include <undiffuse/memory.h>

typedef struct und_atomic_file {
    und_arena *arena;
    const char *path;           /* the destination, with any symbolic link resolved */
    const char *temporary_path; /* exists and is initially empty; nullptr after the commit */
    int descriptor;             /* identifies the file if its name is deleted or reused */
    bool keep_uncommitted;      /* if set, an uncommitted file is not deleted with its arena */
} und_atomic_file;

/* Rejects a `path` that the commit could not write. An uncommitted file is deleted when `arena` is
 * freed. */
und_atomic_file *und_atomic_file_create(const char *path, und_arena *arena, und_error *error);

/* Whether temporary_path still refers to this file. Async-signal-safe. */
bool und_atomic_file_is_linked(const und_atomic_file *file);

/* Changes temporary_path to `path`. Fails with errno = EEXIST if that exists. */
bool und_atomic_file_rename(und_atomic_file *file, const char *path);

bool und_atomic_file_write(const und_atomic_file *file, const void *bytes, size_t size,
                           und_error *error);

/* Syncs the closed file to disk and renames it to its destination. Unless `replace` is set, an
 * existing file is renamed to NAME.1.EXT, or the next free number. *backup_path is set to that
 * name, or to nullptr. A file whose temporary name was deleted is copied from its descriptor. */
bool und_atomic_file_commit(und_atomic_file *file, bool replace, const char **backup_path,
                            und_error *error);

/* Writes `size` bytes atomically, replacing any file at `path`. */
bool und_write_file_atomically(const char *path, const void *bytes, size_t size, und_error *error);

/* Whether both paths refer to the same existing file. */
bool und_is_same_file(const char *path, const char *other_path);

#endif
