/* The error of SMC with a finite number of candidates. A group's evidence estimate is unbiased, so
 * weighting the groups by it removes the bias, and the change that it makes measures that bias. */
#ifndef UND_SAMPLER_SMC_ERROR_H
#define UND_SAMPLER_SMC_ERROR_H

#include "app/sampler/sampler.h"

typedef struct und_smc_error {
    double log_evidence, log_evidence_se; /* averaged over the observations */
    double spread;                        /* the standard deviation of a group's log-evidence */
    /* The largest bias of a coordinate's mean or standard deviation, in posterior standard
     * deviations. Both are root mean squares over the observations. */
    double bias;
} und_smc_error;

/* summaries[group_count][observation_count][rows] are those of und_smc_summarize_groups. */
und_smc_error und_smc_estimate_error(const und_data *data, const double *summaries,
                                     size_t observation_count, size_t group_count,
                                     und_arena *scratch);

typedef struct und_smc_choice {
    size_t candidate_count;
    bool uses_replacement_twist;
} und_smc_choice;

/* Sets *choice to the settings that pilot runs find sufficient. `step_work` is the cost of one
 * model evaluation, as in und_stage's `work`. */
bool und_smc_run_pilot(const und_sampler *sampler, const und_setup *setup, und_noise_key key,
                       double step_work, und_smc_choice *choice);

/* Applies the choice to the sampler, and records it in settings->guide. */
void und_smc_apply_choice(und_smc_choice choice, und_sampler *sampler,
                          und_sampler_settings *settings, und_arena *arena);

#endif
