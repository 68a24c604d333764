/* Fits a mesh to a density, and transfers the density to it. */
#ifndef UND_FOKKER_PLANCK_MESH_ADAPTATION_H
#define UND_FOKKER_PLANCK_MESH_ADAPTATION_H

#include <undiffuse/fokker_planck.h>
#include <undiffuse/mesh.h>

/* The cell averages of a density. */
typedef struct und_mesh_density {
    und_mesh mesh;
    double *values;
} und_mesh_density;

/* The approximate number of cells along each axis; `refinement` is 1 for full accuracy. */
double und_mesh_get_target_cells(size_t dim, double refinement);

/* Returns false if the mesh already contains and resolves the density, unless `is_forced`.
 * Otherwise fills *adapted, in `arena`. volumes[nodes] are those of the old mesh. */
bool und_mesh_density_adapt(const und_mesh_density *density, const double *volumes,
                            double refinement, bool is_forced, und_arena *arena,
                            und_mesh_density *adapted);

/* The box excludes a mass of 1e-6 on each side, and `detail` is the inverse square root of the
 * Fisher information along each axis. */
und_outline und_mesh_density_compute_outline(const und_mesh_density *density);

#endif
