#include "app/planner/input_checksums.h"

#include <nettle/base16.h>
#include <nettle/sha2.h>
#include <nettle/version.h>
#include <pthread.h>
#include <search.h>
#include <stdatomic.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/stat.h>

enum { BLOCK_BYTES = 1 << 16, LARGE_FILE_BYTES = 1 << 22 };

typedef struct input_file {
    struct input_file *next;
    const char *path;
    struct stat status;
    size_t stage_index;
    char digest[UND_DIGEST_SIZE]; /* empty until computed */
} input_file;

struct und_input_files {
    und_arena *arena;
    input_file *first, *last;
    void *inode_tree; /* a search tree, because a directory of images has many files */
    pthread_t worker;
    input_file *worker_last; /* nullptr unless the worker is running */
    atomic_bool canceled;
};

static void finish_digest(struct sha256_ctx *hash, char digest[UND_DIGEST_SIZE])
{
    uint8_t bytes[SHA256_DIGEST_SIZE];
#if NETTLE_VERSION_MAJOR >= 4
    sha256_digest(hash, bytes);
#else
    sha256_digest(hash, sizeof bytes, bytes);
#endif
    base16_encode_update(digest, sizeof bytes, bytes);
    digest[UND_DIGEST_SIZE - 1] = '\0';
}

void und_compute_digest(const char *text, char digest[UND_DIGEST_SIZE])
{
    struct sha256_ctx hash;
    sha256_init(&hash);
    sha256_update(&hash, strlen(text), (const uint8_t *)text);
    finish_digest(&hash, digest);
}

/* A pipe cannot be read a second time. */
static void digest_file(const und_input_files *inputs, input_file *file)
{
    if (*file->digest)
        return;
    FILE *stream = S_ISREG(file->status.st_mode) ? fopen(file->path, "rb") : nullptr;
    if (!stream) {
        snprintf(file->digest, sizeof file->digest, "unreadable");
        return;
    }
    struct sha256_ctx hash;
    sha256_init(&hash);
    uint8_t block[BLOCK_BYTES];
    for (size_t size = sizeof block; size == sizeof block && !inputs->canceled;) {
        size = fread(block, 1, sizeof block, stream);
        sha256_update(&hash, size, block);
    }
    fclose(stream);
    finish_digest(&hash, file->digest);
}

static void *digest_files(void *self)
{
    const und_input_files *inputs = self;
    input_file *file = inputs->first;
    for (; file != inputs->worker_last; file = file->next)
        digest_file(inputs, file);
    digest_file(inputs, file);
    return nullptr;
}

static void wait_for_worker(und_input_files *inputs)
{
    if (inputs->worker_last)
        pthread_join(inputs->worker, nullptr);
    inputs->worker_last = nullptr;
}

void und_input_files_start_checksums(und_input_files *inputs)
{
    if (inputs->worker_last == inputs->last)
        return;
    wait_for_worker(inputs);
    inputs->worker_last = inputs->last;
    if (pthread_create(&inputs->worker, nullptr, digest_files, inputs) != 0)
        inputs->worker_last = nullptr;
}

static void skip_free(void *)
{
}

static void release_inputs(void *self)
{
    und_input_files *inputs = self;
    inputs->canceled = true;
    wait_for_worker(inputs);
    tdestroy(inputs->inode_tree, skip_free);
}

und_input_files *und_input_files_new(und_arena *arena)
{
    und_input_files *inputs = und_alloc(arena, 1, sizeof *inputs);
    inputs->arena = arena;
    und_defer(arena, release_inputs, inputs);
    return inputs;
}

static int compare_inodes(const void *first, const void *second)
{
    const struct stat *a = &((const input_file *)first)->status,
                      *b = &((const input_file *)second)->status;
    if (a->st_dev != b->st_dev)
        return a->st_dev < b->st_dev ? -1 : 1;
    return (a->st_ino > b->st_ino) - (a->st_ino < b->st_ino);
}

bool und_input_files_has_path(const und_input_files *inputs, const char *path)
{
    input_file file;
    return stat(path, &file.status) == 0 && tfind(&file, &inputs->inode_tree, compare_inodes);
}

void und_input_files_register(und_input_files *inputs, const char *path, size_t stage_index)
{
    struct stat status;
    if (stat(path, &status) != 0 || und_input_files_has_path(inputs, path))
        return; /* the code that reads a missing file reports it */
    input_file *file = und_alloc(inputs->arena, 1, sizeof *file);
    *file = (input_file){.path = und_format(inputs->arena, "%s", path),
                         .status = status,
                         .stage_index = stage_index};
    tsearch(file, &inputs->inode_tree, compare_inodes);
    *(inputs->last ? &inputs->last->next : &inputs->first) = file;
    inputs->last = file;
    if (status.st_size > LARGE_FILE_BYTES &&
        !inputs->worker_last) /* overlaps hashing with parsing */
        und_input_files_start_checksums(inputs);
}

const char *und_input_files_format_checksums(und_input_files *inputs, size_t stage_count,
                                             und_arena *arena)
{
    wait_for_worker(inputs);
    char *text = nullptr;
    size_t size = 0;
    FILE *stream = open_memstream(&text, &size);
    for (input_file *file = inputs->first; file; file = file->next) {
        if (file->stage_index >= stage_count)
            continue;
        digest_file(inputs, file);
        fprintf(stream, "%s  %s\n", file->digest, file->path);
    }
    fclose(stream);
    und_defer(arena, free, text);
    return text;
}
