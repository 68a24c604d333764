/* Arenas: everything allocated from one is freed with it, so error paths need no clean-up. */
#ifndef UNDIFFUSE_MEMORY_H
#define UNDIFFUSE_MEMORY_H

#include <stddef.h>
#include <undiffuse/error.h>
#include <undiffuse/sizes.h>

typedef struct und_arena und_arena;

/* An arena belongs to one thread at a time. */
UND_API und_arena *und_arena_new();
UND_API void und_arena_free(und_arena *arena);
/* Creates a child arena, which is freed with `parent` and may be used by another thread. */
UND_API und_arena *und_arena_within(und_arena *parent);

/* Returns zeroed memory aligned for any vector type, never nullptr: allocation failure ends the
 * program. Validate a user-supplied size with und_check_memory first. */
UND_API void *und_alloc(und_arena *arena, size_t count, size_t size);
UND_API void *und_copy(und_arena *arena, const void *source, size_t count, size_t size);
UND_API char *und_format(und_arena *arena, const char *format, ...) UND_PRINTF(2);

/* Registers release(resource) to run when the arena is freed, in reverse order of registration. */
UND_API void und_defer(und_arena *arena, void (*release)(void *), void *resource);

/* Fails if `bytes` exceeds this machine's physical memory. The message starts with
 * `description`. */
UND_API bool und_check_memory(double bytes, const char *description, und_error *error);

/* Stack allocation: rewinding to a mark releases, for reuse, everything allocated after it.
 * und_take is und_alloc without the zeroing. */
typedef struct und_mark {
    struct und_block *block;
    size_t used;
} und_mark;

UND_API void *und_take(und_arena *arena, size_t count, size_t size);
UND_API und_mark und_arena_mark(const und_arena *arena);
UND_API void und_arena_rewind(und_arena *arena, und_mark mark);

/* Sets the process-wide out-of-memory handler, which reports the failure and must not return. */
UND_API void und_on_out_of_memory(void (*handler)());

#endif
