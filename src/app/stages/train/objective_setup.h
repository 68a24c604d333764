/* Creates a training stage's objective together with its model, and writes the objective's
 * outputs. */
#ifndef UND_STAGES_TRAIN_OBJECTIVE_SETUP_H
#define UND_STAGES_TRAIN_OBJECTIVE_SETUP_H

#include "app/results/output_spec.h"

#include <undiffuse/objective.h>

/* Creates setup->model, which must have a network, and a prepared objective that supports it.
 * *objective_spec may be nullptr or lack a type; the type is then the default for the network's
 * output. Both specifications are replaced by their resolved forms. */
bool und_objective_create_with_model(und_setup *setup, const und_node **objective_spec,
                                     const und_node **model_spec, und_objective *objective);

/* Call it after the stage has declared its own outputs, so that a name conflict is detected. */
bool und_objective_declare_outputs(const und_objective *objective, und_outputs *outputs,
                                   const und_setup *setup);
bool und_objective_write_outputs(const und_objective *objective, const und_outputs *outputs,
                                 und_error *error);

#endif
