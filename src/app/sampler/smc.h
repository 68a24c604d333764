/* Sequential Monte Carlo for a guide with candidates. */
#ifndef UND_SAMPLER_SMC_H
#define UND_SAMPLER_SMC_H

#include "app/sampler/sampler.h"

/* SMC counterparts of the sampler's functions. The state starts with the x of the currently
 * selected candidates. */
size_t und_smc_count_state_rows(const und_sampler *sampler);
void und_smc_begin(const und_sampler *sampler, und_tile *tile, double *state);
bool und_smc_step(const und_sampler *sampler, und_tile *tile, double *state, size_t index,
                  und_error *error);

typedef struct und_smc_statistics {
    const double *min_effective_size, *resampling_counts; /* [width] */
    const double *first_state;
} und_smc_statistics;

und_smc_statistics und_smc_get_statistics(const und_sampler *sampler, const und_tile *tile,
                                          const double *state);

/* Runs one group per lane from start to end, in the zeroed `state`. Groups with different
 * `attempt` are independent, and have the same observations. */
bool und_smc_run_groups(const und_sampler *sampler, und_tile *tile, size_t attempt, double *state,
                        und_error *error);

/* A finished group's summary is the log of its evidence estimate, or -infinity if every candidate
 * has r = 0; then the weighted mean of each coordinate; then the weighted variances. */
static inline size_t und_smc_count_summary_rows(size_t dim)
{
    return 1 + 2 * dim;
}

/* Fills summary[rows][width]. */
void und_smc_summarize_groups(const und_sampler *sampler, const und_tile *tile, const double *state,
                              double *summary);

#endif
