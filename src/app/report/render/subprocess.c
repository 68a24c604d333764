#include "app/report/render/subprocess.h"

#include <errno.h>
#include <spawn.h>
#include <string.h>
#include <sys/wait.h>
#include <unistd.h>

enum { STREAM_COUNT = 3 }; /* stdin, stdout and stderr, indexed by file descriptor */

static void close_stream(void *stream)
{
    fclose(stream);
}

static und_string_buffer *read_stream(FILE *stream, und_arena *arena, und_error *error)
{
    und_string_buffer *buffer = und_string_buffer_new(arena);
    char block[BUFSIZ];
    bool ok = fseek(stream, 0, SEEK_SET) == 0;
    while (ok && !feof(stream)) {
        fwrite(block, 1, fread(block, 1, sizeof block, stream), buffer->stream);
        ok = !ferror(stream);
    }
    if (!ok)
        und_fail(error, UND_FAILED, "cannot read a temporary file: %s", strerror(errno));
    return ok && und_string_buffer_flush(buffer, error) ? buffer : nullptr;
}

/* Returns 0 and sets *wait_status, or returns the errno of the failed spawn or wait. */
static int spawn_program(const char *const *arguments, FILE *const *streams, int *wait_status)
{
    posix_spawn_file_actions_t actions;
    posix_spawn_file_actions_init(&actions);
    for (int i = 0; i < STREAM_COUNT; i++)
        posix_spawn_file_actions_adddup2(&actions, fileno(streams[i]), i);
    pid_t child_pid;
    int error_number = posix_spawnp(&child_pid, arguments[0], &actions, nullptr,
                                    (char *const *)arguments, environ);
    posix_spawn_file_actions_destroy(&actions);
    return error_number == 0 && waitpid(child_pid, wait_status, 0) < 0 ? errno : error_number;
}

/* Temporary files, unlike pipes, cannot deadlock the two processes. */
static bool open_streams(und_arena *arena, const und_string_buffer *input, FILE **streams)
{
    for (int i = 0; i < STREAM_COUNT; i++) {
        streams[i] = tmpfile();
        if (!streams[i])
            return false;
        und_defer(arena, close_stream, streams[i]);
    }
    return fwrite(input->bytes, 1, input->size, streams[STDIN_FILENO]) == input->size &&
           fseek(streams[STDIN_FILENO], 0, SEEK_SET) == 0;
}

const und_string_buffer *und_run_filter(und_arena *arena, const char *const *arguments,
                                        const und_string_buffer *input, bool *is_missing,
                                        und_error *error)
{
    FILE *streams[STREAM_COUNT];
    int wait_status = 0;
    if (!open_streams(arena, input, streams)) {
        und_fail(error, UND_FAILED, "cannot write %s's temporary files: %s", arguments[0],
                 strerror(errno));
        return nullptr;
    }
    int error_number = spawn_program(arguments, streams, &wait_status);
    *is_missing = error_number == ENOENT;
    bool ok = error_number == 0 && wait_status == 0;
    const und_string_buffer *output =
        read_stream(streams[ok ? STDOUT_FILENO : STDERR_FILENO], arena, error);
    if (output && !ok)
        und_fail(error, UND_FAILED, "%s failed (wait status %d): %s", arguments[0], wait_status,
                 error_number ? strerror(error_number) : output->bytes);
    return ok ? output : nullptr;
}
