#ifndef UND_STAGES_SIMULATE_SIMULATE_H
#define UND_STAGES_SIMULATE_SIMULATE_H

#include "app/stages/stage.h"

extern const und_stage_type und_simulate_stage;

/* Returns the sampler of a planned `simulate` stage. */
const und_sampler *und_simulation_get_sampler(const und_stage *stage);

#endif
