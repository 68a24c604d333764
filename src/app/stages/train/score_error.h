/* The error of a trained score relative to a reference score, as a function of time. */
#ifndef UND_STAGES_TRAIN_SCORE_ERROR_H
#define UND_STAGES_TRAIN_SCORE_ERROR_H

#include "app/stages/stage.h"

typedef struct und_score_error {
    und_model reference_model;
    size_t time_count; /* 0 when there is nothing to compare */
    const und_instant *at;
    und_estimate_outputs error, norm;
} und_score_error;

/* *reference specifies the reference model. If it is nullptr, it is set to `exact` when the data
 * has a closed form. */
bool und_score_error_plan(und_score_error *self, und_stage *stage, const und_node **reference);
/* Evaluates the stage's model with its current weights, and writes the outputs. */
bool und_score_error_run(const und_score_error *self, und_stage *stage);

#endif
