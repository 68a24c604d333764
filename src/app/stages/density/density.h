/* Internal interfaces of the `density` stage. */
#ifndef UND_STAGES_DENSITY_DENSITY_H
#define UND_STAGES_DENSITY_DENSITY_H

#include "app/stages/stage.h"
#include <undiffuse/fokker_planck.h>

/* output_lattice.c */

/* In original units. Planning applies defaults to omitted parameters. */
typedef struct und_lattice_settings {
    und_array box, cells;
} und_lattice_settings;

/* Plans a lattice, in normalized units, that covers and resolves the density at each of `times`,
 * and `extra_outline`. */
bool und_density_plan_lattice(und_lattice_settings *settings, const und_fokker_planck *solver,
                              und_array times, const und_outline *extra_outline,
                              const und_setup *setup, und_lattice *lattice);
und_lattice und_lattice_convert_to_original_units(const und_lattice *lattice, const und_data *data);

/* Fails with a hint unless the lattice contains and resolves density[node_count], the density at
 * time t. */
bool und_density_check_lattice(const und_lattice *lattice, const und_snapshot *snapshot, double t,
                               const double *density, const und_setup *setup);

/* extent_estimate.c */

/* Estimates a nonlinear process's outline at `times` from a pilot run. `min_length_scale` is the
 * smallest length scale of the data. */
bool und_density_estimate_outline(und_array times, double min_length_scale, const und_setup *setup,
                                  und_outline *outline);

/* Estimates it from a solution on a coarse mesh, which also sees tails that no particle reaches. */
bool und_density_solve_outline(const und_fokker_planck *solver, und_array times,
                               und_outline *outline, und_error *error);

/* fields.c */

enum { UND_DENSITY_FIELD_COUNT = 4 };

typedef struct und_density_fields {
    und_lattice lattice;
    const und_process *process; /* its drift and diffusion define the probability current */
    bool is_reversed;           /* `process` runs in reverse time */
    und_model exact_model;      /* zeroed if there is no closed form */
    und_output *outputs[UND_DENSITY_FIELD_COUNT], *exact_outputs[UND_DENSITY_FIELD_COUNT];
    double *rows; /* buffer for one recorded time; nullptr in a dry run */
} und_density_fields;

/* The caller sets the first three members of `fields`. Adds the buffer size to the stage's memory
 * estimate. */
bool und_density_fields_plan(und_density_fields *fields, und_array times, und_stage *stage);
/* Writes `snapshot` at position `index` of the time axis; t is its forward time. */
bool und_density_fields_write(const und_density_fields *fields, const und_snapshot *snapshot,
                              size_t index, double t, const und_setup *setup);

/* reverse_process.c */

/* Returns the reverse SDE under setup->model, as a nonlinear process in the time t_max - t. */
const und_process *und_reverse_process_create(const und_setup *setup);

#endif
