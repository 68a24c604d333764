/* Which times of a simulation's grid are recorded, and the outputs that describe them. */
#ifndef UND_STAGES_SIMULATE_RECORDED_TIMES_H
#define UND_STAGES_SIMULATE_RECORDED_TIMES_H

#include "app/stages/simulate/recorder.h"

typedef struct und_recorded_times {
    size_t
        *time_indices; /* [steps + 1]: the recorded-time index of each grid point, or UND_UNSET */
    und_output *step_time, *alpha, *sigma;
} und_recorded_times;

/* Call before planning the sampler. Requests that a default grid include the recorded times. */
bool und_recorded_times_request(const und_record_settings *settings, und_sampler_request *request,
                                const und_setup *setup);

/* Fills in the remaining fields of `context`, and adds the axes `time` and `step`. */
bool und_recorded_times_plan(und_recorded_times *recorded_times, und_recorder_context *context,
                             const und_sampler_settings *settings);
bool und_recorded_times_write(const und_recorded_times *recorded_times,
                              const und_recorder_context *context);

/* Sets context->target_instants and context->target_setups. */
void und_recorder_plan_targets(und_recorder_context *context);

#endif
