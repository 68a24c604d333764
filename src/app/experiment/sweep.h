/* The Cartesian product of a stage's swept keys. Points run in row-major order over them. */
#ifndef UND_EXPERIMENT_SWEEP_H
#define UND_EXPERIMENT_SWEEP_H

#include "app/results/output_spec.h"

enum { UND_MAX_SWEPT_KEYS = 6, UND_MAX_SWEEP_POINTS = 100000 };

typedef struct und_swept_key {
    const und_node *path, *values;
    bool is_local; /* the stage sets the key; otherwise it is inherited from an earlier stage's
                      sweep */
} und_swept_key;

typedef struct und_sweep {
    size_t key_count, point_count;
    und_swept_key keys[UND_MAX_SWEPT_KEYS];
    und_axis axes[UND_MAX_SWEPT_KEYS];
} und_sweep;

/* `map` is the value of a stage's `sweep`, or nullptr for a single point. */
bool und_sweep_read(und_sweep *sweep, const und_node *map, und_arena *arena, und_error *error);

/* Adds the keys of an earlier stage's sweep, ahead of those that only this stage has. */
bool und_sweep_inherit(und_sweep *sweep, const und_sweep *earlier, const und_node *reference,
                       und_error *error);

/* The index of a key, or key_count if it is not swept. */
size_t und_sweep_find_key(const und_sweep *sweep, const char *path);
/* The index, into the values of key `key_index`, that `point` uses. */
size_t und_sweep_get_value_index(const und_sweep *sweep, size_t point, size_t key_index);
/* The point of the inherited sweep `earlier` that has the same values as `point`. */
size_t und_sweep_find_matching_point(const und_sweep *sweep, size_t point,
                                     const und_sweep *earlier);

/* Sets the sweep's local keys in *stage to their values at `point`. */
bool und_sweep_apply(const und_sweep *sweep, size_t point, const und_node **stage, und_arena *arena,
                     und_error *error);

/* A value on one line, with a component written like dpmpp(order=2). */
const char *und_sweep_format_label(const und_node *value, und_arena *arena);
/* Such as "integrator=heun, steps=30"; empty without a sweep. */
const char *und_sweep_describe(const und_sweep *sweep, size_t point, und_arena *arena);

#endif
