/* A tensor product of nonuniform cells in 1 to 3 dimensions. Fields are laid out as on a lattice.
 */
#ifndef UNDIFFUSE_MESH_H
#define UNDIFFUSE_MESH_H

#include <undiffuse/lattice.h>

typedef struct und_mesh {
    und_lattice shape; /* the cell counts, and the box that the cells cover */
    const double *edges[UND_LATTICE_MAX_DIM];   /* [cells + 1], increasing */
    const double *centers[UND_LATTICE_MAX_DIM]; /* [cells] */
} und_mesh;

/* Sets one axis to a copy of edges[cell_count + 1]. */
UND_API void und_mesh_set_axis(und_mesh *mesh, size_t axis, const double *edges, size_t cell_count,
                               und_arena *arena);
UND_API und_mesh und_mesh_copy(const und_mesh *mesh, und_arena *arena);

/* Fills volumes[nodes]. */
UND_API void und_mesh_compute_volumes(const und_mesh *mesh, double *volumes);
/* Fills derivative[nodes] along an axis, to second order except in the first and last cell. */
UND_API void und_mesh_differentiate(const und_mesh *mesh, size_t axis, const double *field,
                                    double *derivative);

/* Any thread. Interpolates fields[row_count][nodes] linearly along each axis, at x[dim], which is
 * clamped to the outermost centers. Adds `weight` times the result to values[row_count], and times
 * its derivatives to slopes[row_count][dim] unless that is nullptr. */
UND_API void und_mesh_interpolate(const und_mesh *mesh, const double *fields, size_t row_count,
                                  const double *x, double weight, double *values, double *slopes);

#endif
