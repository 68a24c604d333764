/* Named blobs. Names are paths such as "stages/0/settings". Numbers are stored as decimal text. */
#ifndef UND_IO_BLOB_MAP_H
#define UND_IO_BLOB_MAP_H

#include "app/io/blob_file.h"

typedef struct und_blob_map {
    und_arena *arena; /* for additions */
    size_t count;
    und_blob *pairs; /* [count][2]: a name and its value */
} und_blob_map;

/* Names and values are not copied. */
void und_blob_map_add(und_blob_map *map, const char *name, const void *bytes, size_t size);
/* Adds nothing if `text` is nullptr. */
void und_blob_map_add_text(und_blob_map *map, const char *name, const char *text);
void und_blob_map_add_number(und_blob_map *map, const char *name, double value);
/* Adds every entry of `source`, with `prefix` before its name. */
void und_blob_map_add_all(und_blob_map *map, const char *prefix, const und_blob_map *source);

/* Returns a blob whose `bytes` is nullptr if there is no entry `name`. */
und_blob und_blob_map_get(const und_blob_map *map, const char *name);
/* Returns NAN if there is no such entry. */
double und_blob_map_get_number(const und_blob_map *map, const char *name);
/* Returns SIZE_MAX unless the entry is an integer from 0 to 2^53. */
size_t und_blob_map_get_count(const und_blob_map *map, const char *name);

/* The entries whose names start with `prefix`, with it removed. */
und_blob_map und_blob_map_select(const und_blob_map *map, const char *prefix, und_arena *arena);
/* The entries whose names do not start with `prefix`. */
und_blob_map und_blob_map_exclude(const und_blob_map *map, const char *prefix, und_arena *arena);
/* Copies the names and values too. */
und_blob_map und_blob_map_copy(const und_blob_map *map, und_arena *arena);

#endif
