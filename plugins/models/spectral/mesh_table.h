/* The spectral model's tables for a solver that uses a nonuniform mesh: the log-density and the
 * score on the solver's own meshes, interpolated linearly in space and time. */
#ifndef UND_MODELS_SPECTRAL_MESH_TABLE_H
#define UND_MODELS_SPECTRAL_MESH_TABLE_H

#include <undiffuse/fokker_planck.h>
#include <undiffuse/model.h>

typedef struct mesh_table {
    double t;
    und_mesh mesh;
    double *fields; /* [1 + dim][nodes] */
} mesh_table;

typedef struct mesh_table_set {
    size_t count;
    mesh_table *tables; /* sorted by t */
} mesh_table_set;

/* Returns the approximate peak memory of building the tables, from a coarse solution. */
double und_mesh_tables_estimate_bytes(const und_fokker_planck *solver, const und_setup *setup);
bool und_mesh_tables_build(mesh_table_set *self, und_fokker_planck *solver, const und_setup *setup);
/* The `evaluate` callback of a model with predicts = UND_SCORE. */
void und_mesh_tables_evaluate(const void *self, const und_tile *tile, const und_query *query);

#endif
