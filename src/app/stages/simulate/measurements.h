/* What a simulation measures beyond its states: observables, integrals, first passages and
 * thermodynamics. It is resolved once, and shared by the run and its trials. */
#ifndef UND_STAGES_SIMULATE_MEASUREMENTS_H
#define UND_STAGES_SIMULATE_MEASUREMENTS_H

#include "app/sampler/log_density.h"
#include "app/stages/simulate/formula_set.h"
#include "app/stages/stage.h"

typedef struct und_measurement_settings {
    const und_node *observables, *integrals, *stop;
    bool thermodynamics;
} und_measurement_settings;

typedef struct und_measurements {
    und_formula_set observables, integrals;
    const und_model *model; /* nullptr if no measurement evaluates it */
    bool has_entropy, has_work, has_free_energy;
    const char *entropy_conflict; /* why the work is recorded without the entropy, or nullptr */
    const und_log_density_function *initial_density; /* for the free energy; nullptr if unknown */
} und_measurements;

/* Reads the formulas, and adds their requirements to the sampler's `request`. */
bool und_measurements_read(und_measurements *self, const und_measurement_settings *settings,
                           const und_sampler_settings *sampler_settings,
                           und_sampler_request *request, const und_setup *setup);

/* Checks them against the planned sampler, creates their model, and sets sampler->stop. */
bool und_measurements_plan(und_measurements *self, const und_measurement_settings *settings,
                           und_stage *stage, und_sampler *sampler);

/* Any thread. Evaluates the unconditional model at query.x, in normalized units. */
void und_measurements_evaluate_model(const und_measurements *self, const und_tile *tile,
                                     const und_instant *at, und_prediction prediction,
                                     und_query query);
/* Returns the log-density in normalized units minus that in original units. */
double und_compute_log_unit_volume(const und_data *data);

#endif
