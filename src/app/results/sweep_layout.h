/* The layout of a sweep's outputs: one array with the swept axes leading, or one group per point.
 */
#ifndef UND_RESULTS_SWEEP_LAYOUT_H
#define UND_RESULTS_SWEEP_LAYOUT_H

#include "app/results/output_spec.h"

#define UND_POINT_PREFIX "point_"

/* A sweep's points are in row-major order over its axes. A stage without a sweep has no axes and
 * one point. */
typedef struct und_sweep_layout {
    size_t axis_count, point_count;
    const und_axis *axes;
    und_outputs *const *points; /* what each point declared when it was planned */
} und_sweep_layout;

/* Rejects conflicting names, and sets *bytes to the stage's estimated size in the file. Does no
 * I/O. */
bool und_sweep_layout_check(const und_sweep_layout *layout, double *bytes, und_error *error);

/* The axes, outputs and attributes that are the same at all points. */
und_outputs *und_sweep_layout_get_shared(const und_sweep_layout *layout, und_arena *arena);

/* Compares lengths and coordinates. `b` may be nullptr. */
bool und_axis_is_equal(const und_axis *a, const und_axis *b);

/* The outputs of `point` that are not in `shared`, plus the shared axes that they use, so that the
 * point's group is self-contained. */
und_outputs *und_sweep_layout_get_unshared(const und_sweep_layout *layout,
                                           const und_outputs *shared, size_t point,
                                           und_arena *arena);

/* The index of `point` along each of the sweep's axes. */
void und_sweep_layout_get_indices(const und_sweep_layout *layout, size_t point, size_t *indices);

/* Converts the row-major index `point` to an index along each of `rank` axes. */
void und_unravel_index(size_t point, size_t rank, const size_t *shape, size_t *indices);

#endif
