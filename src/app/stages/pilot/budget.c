#include "app/stages/pilot/budget.h"

#include <math.h>
#include <undiffuse/mixture.h>

/* About 10 ms, in the units of und_stage.work. A sweep's points share it. */
static constexpr double negligible_work = 3e6;
/* More would make the bias far more precise than the smallest default tolerance. */
static constexpr double max_particle_count = 8192;
/* A short run's pair has at most this fraction of its particles, or this minimum. */
static constexpr double max_particle_fraction = 0.25;
static constexpr double min_particle_count = 64;

/* An upper estimate. A model with a fixed width calls a matrix library, and may cost anything. */
static double estimate_step_work(const und_stage *stage, const und_sampler *sampler)
{
    const und_model *model = sampler->dynamics.model;
    const und_data *data = sampler->dynamics.data;
    if (sampler->width)
        return INFINITY;
    const size_t term_count = !model ? 0 : model->mixture ? model->mixture->count : data->count;
    return und_stage_estimate_evaluation_work(stage) * (1 + (double)term_count / 4) *
           (double)und_larger(sampler->guide.candidates, 1);
}

size_t und_count_budgeted_particles(const und_stage *stage, const und_sampler *sampler,
                                    size_t refinement, double time_fraction)
{
    const double cost = und_grid_pair_get_relative_cost(refinement);
    const double particle_count = (double)sampler->particle_count;
    const double particle_work =
        cost * (double)sampler->grid.step_count * estimate_step_work(stage, sampler);
    const double negligible_count =
        fmin(negligible_work / (double)und_larger(stage->point_count, 1) / particle_work,
             fmax(max_particle_fraction * particle_count, min_particle_count));
    return (size_t)fmin(fmax(time_fraction * particle_count / cost, negligible_count),
                        max_particle_count);
}

size_t und_get_batch_particle_count(const und_stage *stage, const und_sampler *sampler,
                                    size_t refinement, size_t batch)
{
    static const double time_fractions[UND_PAIR_BATCH_COUNT] = {0.008, 0.04};
    return und_larger(
        und_count_budgeted_particles(stage, sampler, refinement, time_fractions[batch]), 1);
}

bool und_is_grid_pair_within_budget(const und_pilot_problem *problem, const und_stage *stage,
                                    const und_sampler *sampler)
{
    constexpr double max_time_fraction = 0.12;
    return und_count_budgeted_particles(stage, sampler, 2, max_time_fraction) >=
           und_grid_pair_get_min_particle_count(problem, sampler);
}
