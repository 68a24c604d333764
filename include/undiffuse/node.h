/* A value in an experiment file, with its source location. */
#ifndef UNDIFFUSE_NODE_H
#define UNDIFFUSE_NODE_H

#include <undiffuse/memory.h>

typedef enum und_node_kind { UND_SCALAR, UND_LIST, UND_MAP } und_node_kind;

/* A source location. */
typedef struct und_place {
    const char *file;    /* nullptr for a value that the program supplied */
    size_t line, column; /* from 1; line is 0 on the command line */
} und_place;

/* Immutable once built, so trees may share subtrees. */
typedef struct und_node {
    und_node_kind kind;
    und_place place;
    const char *text; /* a scalar's; "" when the value was left empty */
    bool quoted;      /* the text starts one column after `place` */
    size_t count;
    const struct und_node **items; /* a list's items, or a map's values */
    const struct und_node **keys;  /* a map's keys, all scalars */
} und_node;

UND_API und_node *und_node_text(und_arena *arena, const char *text);
/* Returns the shortest text that round-trips to `value` and that YAML 1.1 parses as a number. */
UND_API und_node *und_node_number(und_arena *arena, double value);
/* The caller fills in the `count` items, and a map's keys. */
UND_API und_node *und_node_new(und_arena *arena, und_node_kind kind, size_t count);
/* Deep-copies a tree that must outlive its arena. Only the file names remain shared. */
UND_API und_node *und_node_copy(und_arena *arena, const und_node *node);

/* Returns nullptr if `map` is nullptr, is not a map, or lacks `key`. */
UND_API const und_node *und_node_get(const und_node *map, const char *key);
/* A copy of `map` (nullptr counts as empty) with `key` set, or removed when `value` is nullptr. */
UND_API const und_node *und_node_with(und_arena *arena, const und_node *map, const char *key,
                                      const und_node *value);
/* Compares contents as written, ignoring source locations and key order. */
UND_API bool und_node_equal(const und_node *a, const und_node *b);
/* The name of a component, bare or under `type`; nullptr when it has none. */
UND_API const char *und_node_type(const und_node *component);

/* Reads a finite number such as 0.5, 1e6 or 1_000_000. */
UND_API bool und_node_real(const und_node *node, double *value, und_error *error);
/* Parses a non-negative integer in any notation that und_node_real accepts. */
UND_API bool und_node_count(const und_node *node, size_t *value, und_error *error);

/* For error messages: returns a quoted scalar, written to `text`, or a phrase such as "a list". */
enum { UND_DESCRIPTION_SIZE = 80 };
UND_API const char *und_node_describe(const und_node *node, char text[UND_DESCRIPTION_SIZE]);

/* Fails with UND_BAD_INPUT and a message prefixed with the node's source location. */
UND_API bool und_node_refuse(const und_node *node, und_error *error, const char *format, ...)
    UND_PRINTF(3);
/* Prefixes the message with the node's source location unless it has one. Always returns false. */
UND_API bool und_node_locate(const und_node *node, und_error *error);

/* Returns the hint for an unknown `word`: `did you mean "x"?`, or else the list of choices. */
UND_API const char *und_suggest(und_arena *arena, const char *word, const char *const *choices,
                                size_t count);

#endif
