/* A recorder observes the tiles of a simulation and writes one kind of output. */
#ifndef UND_STAGES_SIMULATE_RECORDER_H
#define UND_STAGES_SIMULATE_RECORDER_H

#include "app/stages/pilot/problem.h"
#include "app/stages/simulate/measurements.h"
#include "app/stages/simulate/stopping.h"

typedef struct und_record_settings {
    und_array times;
    size_t samples, snapshots, trajectories;
    const und_node *marginals;
    bool two_time_covariance, log_density, quadratic_variation, bias;
    const und_node *metrics;
    und_measurement_settings measurements;
    bool factorization_error;
} und_record_settings;

/* State shared by the recorders of one simulation. */
typedef struct und_recorder_context {
    und_stage *stage;
    const und_sampler *sampler;
    und_record_settings *settings;
    const und_measurements *measurements;
    const und_stopping *stopping; /* nullptr without `stop` */
    und_ensemble *ensemble;
    size_t time_count;
    const size_t *grid_index; /* [time_count], increasing: the grid index of each recorded time */
    /* [time_count]: the instant of the particles' target marginal p_t, or nullptr if unknown. */
    const und_instant *target_instants;
    /* [time_count]: the setup whose data is p_0 of that marginal. Under a guide it is the
     * posterior. */
    const und_setup *target_setups;
    /* In a trial, the list for und_recorder_add_quantity; otherwise nullptr. */
    und_quantity_list *quantities;
} und_recorder_context;

/* A tile at one time of the grid. */
typedef struct und_step_record {
    und_tile_context *tile_context;
    const double *x; /* [dim][width], in original units */
    const double *normalized_x;
    const double *state;      /* the sampler's state, which `stop` does not apply to */
    const double *stop_times; /* [width]: see UND_STOP_TIME_ROW; nullptr without `stop` */
    const und_instant *at;    /* in the grid */
    size_t grid_index;
    size_t time_index; /* among the recorded times, or UND_UNSET */
    bool is_last;
    double *quantities; /* [rows][width] in a trial; otherwise nullptr */
} und_step_record;

typedef enum [[clang::flag_enum]] und_record_events {
    UND_RECORD_NO_EVENTS = 0,
    UND_RECORD_AT_END = 1,
    UND_RECORD_AT_RECORDED_TIMES = 2,
    UND_RECORD_AT_EVERY_STEP = 4,
} und_record_events;

typedef struct und_recorder {
    size_t size; /* of `self`, which starts zeroed */
    /* It is also planned and run, but not finished, in each trial: a repetition of the simulation
     * on another grid, which records no particle. Its `plan` must not create components, and must
     * reserve the same accumulators and quantities on every grid. */
    bool runs_in_trials;
    /* Declares outputs, reserves ensemble storage and sets the `events` to observe, if any. */
    bool (*plan)(void *self, const und_recorder_context *context, und_record_events *events);
    /* Any thread. */
    void (*observe)(const void *self, const und_step_record *step_record);
    /* In place of `observe`, if it can fail. The message goes to the tile context's error. */
    bool (*measure)(const void *self, const und_step_record *step_record);
    /* Optional. Writes the outputs that were not streamed during the run. */
    bool (*finish)(const void *self, const und_recorder_context *context);
} und_recorder;

extern const und_recorder und_moments_recorder, und_quadratic_variation_recorder,
    und_states_recorder, und_marginals_recorder, und_two_time_recorder, und_density_change_recorder,
    und_evaluations_recorder, und_guidance_recorder, und_metrics_recorder;
extern const und_recorder und_observables_recorder, und_first_passage_recorder,
    und_entropy_recorder, und_work_recorder;

/* Makes an estimate subject to the stage's tolerance, and gives it the outputs X_bias and
 * X_bias_se. Call it in `plan` of a recorder that runs in trials. Returns the first row of the
 * quantity. */
size_t und_recorder_add_quantity(const und_recorder_context *context, und_quantity quantity);
/* Supplies each particle's values[row_count][width] for consecutive rows of a quantity. */
void und_step_record_set_quantity(const und_step_record *step_record, size_t first_row,
                                  size_t row_count, const double *values);

/* Declares an output with one value per recorded sample along `particle`, and returns its index in
 * the ensemble. */
size_t und_recorder_add_particle_output(const und_recorder_context *context, und_output output);

#endif
