/* Arrays that grow in an arena. */
#ifndef UNDIFFUSE_DYNAMIC_ARRAY_H
#define UNDIFFUSE_DYNAMIC_ARRAY_H

#include <string.h>
#include <undiffuse/memory.h>

/* Returns `items`, or a copy, with capacity for one more element. The array must have been grown
 * only by this function, from empty: its capacity doubles, so it is full whenever `count` is zero
 * or a power of two. */
static inline void *und_array_grow(und_arena *arena, void *items, size_t count, size_t size)
{
    if (count & (count - 1))
        return items;
    void *resized = und_alloc(arena, count ? 2 * count : 1, size);
    return count ? memcpy(resized, items, count * size) : resized;
}

#endif
