#include "app/sampler/sampler.h"

und_instant und_sampler_get_target_instant(const und_sampler *sampler, size_t index)
{
    bool is_denoised = sampler->final_denoise && index == sampler->grid.step_count;
    return is_denoised ? und_process_at(sampler->dynamics.process, 0)
                       : sampler->grid.instants[index];
}

und_sampler und_sampler_coarsen(const und_sampler *fine, size_t factor, und_arena *arena)
{
    und_sampler coarse = *fine;
    coarse.grid.step_count = fine->grid.step_count / factor;
    und_instant *instants = und_take(arena, coarse.grid.step_count + 1, sizeof *instants);
    for (size_t i = 0; i <= coarse.grid.step_count; i++)
        instants[i] = fine->grid.instants[i * factor];
    coarse.grid.instants = instants;
    coarse.dynamics.fine_grid = fine->grid.instants;
    coarse.dynamics.refinement = factor;
    return coarse;
}
