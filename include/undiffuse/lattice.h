/* A uniform cell-centered grid on a box in 1 to 3 dimensions. A field on it is row-major: the first
 * coordinate varies slowest. */
#ifndef UNDIFFUSE_LATTICE_H
#define UNDIFFUSE_LATTICE_H

#include <undiffuse/setup.h>
#include <undiffuse/tile.h>

enum { UND_LATTICE_MAX_DIM = 3 };

/* An interval. */
typedef struct und_span {
    double lower, upper;
} und_span;

typedef struct und_lattice {
    size_t dim;
    und_span box[UND_LATTICE_MAX_DIM];
    size_t cells[UND_LATTICE_MAX_DIM];
} und_lattice;

static inline double und_span_length(und_span span)
{
    return span.upper - span.lower;
}

static inline double und_lattice_spacing(const und_lattice *lattice, size_t axis)
{
    /* NOLINTNEXTLINE(clang-analyzer-security.ArrayBound): dim is at most 3 */
    return und_span_length(lattice->box[axis]) / lattice->cells[axis];
}

/* The coordinate of the node with this index along an axis, which may be fractional. */
static inline double und_lattice_position(const und_lattice *lattice, size_t axis, double index)
{
    return lattice->box[axis].lower + (index + 0.5) * und_lattice_spacing(lattice, axis);
}

/* Returns the node count. */
UND_API size_t und_lattice_nodes(const und_lattice *lattice);
/* Returns the node count as a double, for a lattice that may overflow size_t. */
UND_API double und_lattice_size(const und_lattice *lattice);
UND_API double und_lattice_cell_volume(const und_lattice *lattice);
/* Returns the distance, in elements of a field, between neighboring nodes along `axis`. */
UND_API size_t und_lattice_stride(const und_lattice *lattice, size_t axis);
/* Fills index[dim] for a node. */
UND_API void und_lattice_index(const und_lattice *lattice, size_t node, size_t *index);
/* Advances index[dim] to the next node, wrapping around after the last. */
static inline void und_lattice_next(const und_lattice *lattice, size_t *index)
{
    for (size_t axis = lattice->dim; axis-- > 0;) {
        if (++index[axis] < lattice->cells[axis])
            return;
        index[axis] = 0;
    }
}

/* Fills out[rows][width] at x[dim][width], on any thread. */
typedef void und_field_function(const void *self, und_tile *tile, const double *x, double *out);

/* Evaluates `function` at every node into fields[rows][nodes], on all threads. */
UND_API void und_lattice_sample(const und_lattice *lattice, und_field_function *function,
                                const void *self, size_t rows, double *fields);

/* Returns the maximum absolute value of values[count], ignoring NaN. */
UND_API double und_largest_magnitude(size_t count, const double *values);

/* Fills box[dim] with the bounding box of the cells where |field| exceeds `relative_threshold`
 * times its maximum, and returns that maximum. */
UND_API double und_lattice_support(const und_lattice *lattice, const double *field,
                                   double relative_threshold, und_span *box);

/* Reads the parameter `box`: [lower, upper] for each coordinate, or one such pair for all. */
UND_API bool und_box_read(const und_array *values, size_t dim, const und_setup *setup,
                          und_span *box);

#endif
