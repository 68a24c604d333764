/* The schedules that the two chains share. */
#ifndef UND_PROCESSES_COMMON_CHAIN_SCHEDULE_H
#define UND_PROCESSES_COMMON_CHAIN_SCHEDULE_H

#include <undiffuse/plugin.h>

typedef struct chain_schedule {
    const und_node *schedule;
    size_t steps;
    double beta_min, beta_max, beta_1;
    int decoder;
} chain_schedule;

extern const und_param chain_schedule_params[];

/* Data-dependent defaults for the keys that are unset. */
typedef struct chain_defaults {
    const char *schedule;
    double first_beta;     /* of a geometric or learned schedule */
    double last_alpha_bar; /* the product of its 1 - beta */
} chain_defaults;

/* Completes a process whose properties are set. */
bool create_chain(chain_schedule *self, chain_defaults defaults, const und_setup *setup,
                  und_process *process);

#endif
