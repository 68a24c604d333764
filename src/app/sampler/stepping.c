#include "app/sampler/stepping.h"

#include "app/sampler/grid_refinement.h"
#include "app/sampler/path.h"
#include "app/sampler/smc.h"

size_t und_sampler_count_state_rows(const und_sampler *sampler)
{
    return sampler->guide.candidates ? und_smc_count_state_rows(sampler)
                                     : und_path_count_state_rows(sampler);
}

void und_sampler_begin(const und_sampler *sampler, und_tile *tile, double *state)
{
    if (sampler->guide.candidates) {
        und_smc_begin(sampler, tile, state);
        return;
    }
    und_path_draw_start(sampler, tile, state);
    und_path_begin(sampler, tile, state);
}

bool und_sampler_step(const und_sampler *sampler, und_tile *tile, double *state, size_t index,
                      und_error *error)
{
    if (und_sampler_skips_step(sampler, index))
        return true;
    return sampler->guide.candidates ? und_smc_step(sampler, tile, state, index, error)
                                     : und_path_step(sampler, tile, state, index, error);
}

void und_sampler_get_evaluation_counts(const und_sampler *sampler, const und_tile *tile,
                                       const double *state, double *out)
{
    const size_t candidate_count = sampler->guide.candidates;
    if (candidate_count)
        state = und_smc_get_statistics(sampler, tile, state).first_state;
    und_path_get_evaluation_counts(sampler, tile, state, out);
    for (size_t lane = 0; candidate_count && lane < tile->width; lane++)
        out[lane] *= (double)candidate_count;
}
