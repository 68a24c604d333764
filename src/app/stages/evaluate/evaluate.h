/* The state of an `evaluate` stage, and the parts that its files share. */
#ifndef UND_STAGES_EVALUATE_EVALUATE_H
#define UND_STAGES_EVALUATE_EVALUATE_H

#include "app/stages/evaluate/posterior.h"
#include "app/stages/stage.h"

/* The per-example quantities whose means are recorded at each time. */
typedef enum und_curve {
    UND_MMSE,
    UND_FISHER_INFORMATION,
    UND_CLASS_AGREEMENT,
    UND_POSTERIOR_ENTROPY,
    UND_SCORE_ERROR,
    UND_SCORE_NORM,
    UND_CURVE_COUNT
} und_curve;

typedef enum und_field {
    UND_SCORE_FIELD,
    UND_DENOISED_FIELD,
    UND_LOG_DENSITY_FIELD,
    UND_DIVERGENCE_FIELD,
    UND_DIVERGENCE_SE_FIELD,
    UND_FIELD_COUNT
} und_field;

/* The outputs of one model at given states. */
typedef struct und_field_outputs {
    const und_model *model; /* nullptr if there are none */
    size_t probe_count;     /* of the divergence; 0 if it is exact */
    bool is_recorded[UND_FIELD_COUNT];
    size_t output_indices[UND_FIELD_COUNT];
} und_field_outputs;

typedef struct und_evaluation {
    und_array times;
    const und_node *start_spec, *reference_spec;
    size_t example_count, probe_count;
    bool uses_held_out;

    const und_setup *setup;
    const und_instant *instants; /* [times.count] */
    und_data start_data;
    und_model reference_model, exact_model;
    und_posterior_plan posterior;
    und_ensemble ensemble; /* its moments are [UND_CURVE_COUNT][time], and its comoments [time] */
    und_field_outputs fields, exact_fields;
    und_estimate_outputs curves[UND_CURVE_COUNT], r_squared;
    und_output *speciation_time, *collapse_time;
} und_evaluation;

/* Validates self->times or applies their default, and sets self->instants. */
bool und_evaluation_plan_times(und_evaluation *self);

/* Returns the model's denoiser in the tile's scratch, given its score at x. */
double *und_evaluate_denoiser(const und_model *model, und_tile *tile, const und_instant *at,
                              const double *x, const double *score);

bool und_evaluation_plan_fields(und_evaluation *self, und_stage *stage);
/* Any thread. Records the fields at x, and returns the model's score in normalized units. */
const double *und_evaluation_record_fields(const und_evaluation *self, und_tile_context *context,
                                           size_t time_index, const double *x);

/* Whether und_compute_exact_curves supports `mixture`, which may be nullptr. */
bool und_has_exact_curves(const und_mixture *mixture);
/* Sets values[UND_MMSE] to values[UND_POSTERIOR_ENTROPY] for data->mixture, in original units. */
void und_compute_exact_curves(const und_data *data, const und_instant *at, double *values);

void und_evaluation_plan_transition_times(und_evaluation *self, und_stage *stage);
bool und_evaluation_write_transition_times(const und_evaluation *self);

#endif
