#include "app/io/blob_map.h"

#include <undiffuse/dynamic_array.h>

#include <math.h>
#include <stdint.h>
#include <stdlib.h>
#include <string.h>

static const char *get_name(const und_blob_map *map, size_t index)
{
    return map->pairs[2 * index].bytes;
}

static void add_value(und_blob_map *map, const char *name, const und_blob_map *source, size_t index)
{
    const und_blob value = source->pairs[2 * index + 1];
    und_blob_map_add(map, name, value.bytes, value.size);
}

void und_blob_map_add(und_blob_map *map, const char *name, const void *bytes, size_t size)
{
    map->pairs = und_array_grow(map->arena, map->pairs, map->count, 2 * sizeof(und_blob));
    map->pairs[2 * map->count] = (und_blob){name, strlen(name)};
    map->pairs[2 * map->count++ + 1] = (und_blob){size ? bytes : "", size};
}

void und_blob_map_add_text(und_blob_map *map, const char *name, const char *text)
{
    if (text)
        und_blob_map_add(map, name, text, strlen(text));
}

void und_blob_map_add_number(und_blob_map *map, const char *name, double value)
{
    und_blob_map_add_text(map, name, und_format(map->arena, "%.17g", value));
}

void und_blob_map_add_all(und_blob_map *map, const char *prefix, const und_blob_map *source)
{
    for (size_t i = 0; i < source->count; i++)
        add_value(map, und_format(map->arena, "%s%s", prefix, get_name(source, i)), source, i);
}

und_blob und_blob_map_get(const und_blob_map *map, const char *name)
{
    for (size_t i = 0; i < map->count; i++)
        if (strcmp(get_name(map, i), name) == 0)
            return map->pairs[2 * i + 1];
    return (und_blob){};
}

double und_blob_map_get_number(const und_blob_map *map, const char *name)
{
    const und_blob text = und_blob_map_get(map, name);
    return text.size ? strtod(text.bytes, nullptr) : NAN;
}

size_t und_blob_map_get_count(const und_blob_map *map, const char *name)
{
    const double value = und_blob_map_get_number(map, name);
    return value >= 0 && value <= 0x1p53 && value == floor(value) ? (size_t)value : SIZE_MAX;
}

und_blob_map und_blob_map_select(const und_blob_map *map, const char *prefix, und_arena *arena)
{
    und_blob_map selected = {.arena = arena};
    for (size_t i = 0; i < map->count; i++)
        if (strncmp(get_name(map, i), prefix, strlen(prefix)) == 0)
            add_value(&selected, get_name(map, i) + strlen(prefix), map, i);
    return selected;
}

und_blob_map und_blob_map_exclude(const und_blob_map *map, const char *prefix, und_arena *arena)
{
    und_blob_map remaining = {.arena = arena};
    for (size_t i = 0; i < map->count; i++)
        if (strncmp(get_name(map, i), prefix, strlen(prefix)) != 0)
            add_value(&remaining, get_name(map, i), map, i);
    return remaining;
}

und_blob_map und_blob_map_copy(const und_blob_map *map, und_arena *arena)
{
    und_blob_map copy = {.arena = arena};
    for (size_t i = 0; i < map->count; i++) {
        const und_blob value = map->pairs[2 * i + 1];
        char *bytes = und_alloc(arena, value.size + 1, 1);
        und_blob_map_add(&copy, und_format(arena, "%s", get_name(map, i)),
                         memcpy(bytes, value.bytes, value.size), value.size);
    }
    return copy;
}
