/* The pilot: refines a sampler's grid until the bias of a problem's quantities is within a
 * tolerance. */
#ifndef UND_STAGES_PILOT_STEP_SEARCH_H
#define UND_STAGES_PILOT_STEP_SEARCH_H

#include "app/stages/pilot/assessment.h"

typedef struct und_step_choice {
    und_array times; /* replace those of the sampler's grid, unless there are none */
    size_t substep_count;
    const und_row_bias *biases; /* [rows], on the chosen grid; nullptr if it was not run */
} und_step_choice;

typedef struct und_step_search_options {
    und_bias_limits limits;
    bool keeps_spacing; /* divide all steps equally */
    const char *fix;    /* for the message if the tolerance cannot be met */
} und_step_search_options;

/* The choice is allocated in stage->setup.arena. */
bool und_search_steps(const und_pilot_problem *problem, const und_stage *stage,
                      const und_sampler *sampler, und_step_search_options options,
                      und_step_choice *choice);

/* Returns the chosen grid, given the sampler that the search started from. */
und_time_grid und_step_choice_create_grid(const und_step_choice *choice, const und_sampler *sampler,
                                          und_arena *arena);

#endif
