/* Parameter tables. One row drives a key's parsing, validation, help and `resolved` entry. */
#ifndef UNDIFFUSE_PARAMS_H
#define UNDIFFUSE_PARAMS_H

#include <stdint.h>
#include <undiffuse/node.h>

#define UND_UNSET SIZE_MAX
#define UND_RESULT_FILE_KEY "file"
enum { UND_NO_CHOICE = -1, UND_ARRAY_MAX_RANK = 3 };

/* A number (rank 0) or rectangular nested lists of numbers, row-major. */
typedef struct und_array {
    const double *values;
    size_t count, rank, shape[UND_ARRAY_MAX_RANK];
} und_array;

/* Each comment gives the field's C type, and its value when the key is absent and has no
 * default. */
typedef enum und_param_type {
    UND_REAL,      /* double; NAN */
    UND_COUNT,     /* size_t; UND_UNSET */
    UND_FLAG,      /* bool; false */
    UND_CHOICE,    /* int, an index into `choices`; UND_NO_CHOICE */
    UND_TEXT,      /* const char *; nullptr */
    UND_PATH,      /* const char *, resolved against the experiment file's directory; nullptr */
    UND_REALS,     /* und_array; count 0 */
    UND_COMPONENT, /* const und_node *, a plugin of the row's `kind`, for und_make; nullptr */
    UND_ANY,       /* const und_node *, which the caller parses; nullptr */
    UND_GROUP,     /* a struct that `table` describes, written as a nested map */
    UND_INCLUDE,   /* the same, with its keys inlined; earlier rows take precedence */
    /* const char *, the name of an earlier stage, for und_read_result; nullptr. The stage that uses
     * the component inherits that stage's data, process and sweep. If the same table has an
     * UND_PATH row UND_RESULT_FILE_KEY and that key is set, the stage is in that result file. */
    UND_STAGE_REFERENCE,
} und_param_type;

typedef enum und_bounds { UND_UNBOUNDED, UND_POSITIVE, UND_NON_NEGATIVE } und_bounds;

typedef enum und_kind {
    UND_DATA,
    UND_PROCESS,
    UND_MODEL,
    UND_INTEGRATOR,
    UND_GUIDE,
    UND_METRIC,
    UND_OBJECTIVE,
    UND_KIND_COUNT,
} und_kind;

/* One row of a table, which is terminated by an empty row. */
typedef struct und_param { /* NOLINT(*performance.Padding): plugin source fixes the field order */
    const char *key;       /* an UND_INCLUDE row's is only a label */
    und_param_type type;
    und_kind kind; /* of an UND_COMPONENT */
    size_t offset;
    const char *fallback; /* the default, as a user would write it; a list is "1, 2, 3" */
    bool required;
    und_bounds bounds;          /* for numbers, and for each of UND_REALS */
    double max;                 /* inclusive; 0 for no limit */
    const char *const *choices; /* terminated by nullptr */
    const struct und_param *table;
    const char *help; /* states the default if there is no `fallback` */
    bool is_list;     /* an UND_COMPONENT that may also be a list of components */
} und_param;

/* Fills `fields` from `map`, which may be nullptr. `owner` names the table in messages. */
UND_API bool und_params_read(const und_param *table, const und_node *map, const char *owner,
                             void *fields, und_arena *arena, und_error *error);

/* Serializes `fields` to a map that und_params_read accepts. This is how a default that a plugin
 * computed and stored in a field appears in `resolved`. */
UND_API const und_node *und_params_write(const und_param *table, const void *fields,
                                         und_arena *arena);

/* Whether a row is a group that starts with the key `type`. Like a component, such a group may be
 * written as a bare name. */
UND_API bool und_group_has_type(const und_param *row);

/* The rows of `table` with its UND_INCLUDE rows expanded and their offsets adjusted. */
UND_API const und_param *und_params_flatten(const und_param *table, und_arena *arena);

/* Returns a row's default value as a node, or nullptr. */
UND_API const und_node *und_param_fallback(const und_param *row, und_arena *arena);

/* The name of a kind in lower case, such as "data" for UND_DATA. */
UND_API const char *und_kind_name(und_kind kind);

#endif
