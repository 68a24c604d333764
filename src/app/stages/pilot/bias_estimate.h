/* The outputs X_bias and X_bias_se of a problem's quantities. */
#ifndef UND_STAGES_PILOT_BIAS_ESTIMATE_H
#define UND_STAGES_PILOT_BIAS_ESTIMATE_H

#include "app/stages/pilot/grid_pair.h"

typedef struct und_bias_outputs {
    und_estimate_outputs *means, *variances; /* [quantities]; nullptr if not declared */
} und_bias_outputs;

/* Whether the bias is defined: chains have no limit of small steps. */
bool und_can_estimate_bias(const und_sampler *sampler);
/* Whether it is also informative, and adds less than 15% to the stage's time. */
bool und_should_estimate_bias(const und_pilot_problem *problem, const und_stage *stage,
                              const und_sampler *sampler);

/* The axes of the quantities' outputs must already be in stage->outputs. */
und_bias_outputs und_declare_bias_outputs(const und_pilot_problem *problem, und_stage *stage);

/* Does nothing if the outputs were not declared. `biases` are those that a pilot has measured, or
 * nullptr to measure them now. */
bool und_write_bias_outputs(und_bias_outputs outputs, const und_pilot_problem *problem,
                            und_stage *stage, const und_sampler *sampler,
                            const und_row_bias *biases);

#endif
