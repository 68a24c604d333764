#include "app/stages/pilot/grid_pair.h"

#include "app/sampler/grid_refinement.h"

#include <math.h>

/* Narrow tiles let a few hundred particles occupy several threads. */
enum { NARROW_WIDTH = 64, MAX_NARROW_DIM = 8 };
/* Tile indices are multiplied by this prime, so that the tiles of a start with sorted rows are
 * spread over all of them. */
enum { TILE_STRIDE = 1009 };

/* One extension of a pair. The state has a row whose first value is nonzero once the tile has
 * diverged, then the coarse trial's rows and the fine trial's. */
typedef struct pair_batch {
    const und_grid_pair *pair;
    size_t first_particle;
    size_t divergence_sum, first_comoment; /* after the trials' own accumulators */
} pair_batch;

static und_tile_context make_trial_context(const pair_batch *batch,
                                           const und_tile_context *tile_context,
                                           const und_ensemble *trial, size_t first_row)
{
    und_tile_context context = *tile_context;
    context.ensemble = trial;
    context.state += first_row * context.tile.width;
    context.tile.noise.particle += batch->first_particle;
    if (batch->pair->coarse.start.in_order)
        context.tile.noise.particle *= TILE_STRIDE;
    return context;
}

static const double *get_quantities(const und_grid_pair *pair, const und_tile_context *context)
{
    return context->state +
           (context->ensemble->state_row_count - pair->problem->quantities.row_count) *
               context->tile.width;
}

static bool run_trial_steps(und_tile_context *context, size_t first, size_t count)
{
    const und_mark mark = und_arena_mark(context->tile.scratch);
    for (size_t index = first; index < first + count; index++) {
        context->tile.noise.step = 0;
        if (!context->ensemble->run_step(context->ensemble->self, context, index))
            return false;
        und_arena_rewind(context->tile.scratch, mark);
    }
    return true;
}

static bool step_pair(const void *instance, und_tile_context *tile_context, size_t index)
{
    const pair_batch *batch = instance;
    const und_grid_pair *pair = batch->pair;
    if (tile_context->state[0] != 0)
        return true;
    und_tile_context coarse = make_trial_context(batch, tile_context, &pair->coarse_trial, 1);
    und_tile_context fine = make_trial_context(batch, tile_context, &pair->fine_trial,
                                               1 + pair->coarse_trial.state_row_count);
    if (!run_trial_steps(&coarse, index, 1) ||
        !run_trial_steps(&fine, index * pair->refinement, pair->refinement)) {
        tile_context->state[0] = tile_context->accumulators.sums[batch->divergence_sum] = 1;
        return !pair->fails_on_divergence;
    }
    if (index + 1 < pair->coarse_trial.step_count)
        return true;

    const und_tile *tile = &tile_context->tile;
    double *difference = und_scratch(tile, 1), *sum = und_scratch(tile, 1);
    for (size_t row = 0; row < pair->problem->quantities.row_count; row++) {
        const double *coarse_values = get_quantities(pair, &coarse) + row * tile->width;
        const double *fine_values = get_quantities(pair, &fine) + row * tile->width;
        und_combine2(tile->width, 1, coarse_values, -1, fine_values, difference);
        und_combine2(tile->width, 1, coarse_values, 1, fine_values, sum);
        und_comoments_add(&tile_context->accumulators.comoments[batch->first_comoment + row],
                          difference, sum, tile->count);
    }
    return true;
}

static und_ensemble create_pair_ensemble(const und_pilot_problem *problem,
                                         const und_ensemble *coarse_trial,
                                         const und_ensemble *fine_trial, pair_batch *batch)
{
    und_ensemble ensemble = *coarse_trial;
    ensemble.self = batch;
    ensemble.run_step = step_pair;
    ensemble.particle_output_count = 0;
    ensemble.state_row_count += 1 + fine_trial->state_row_count;
    batch->divergence_sum = und_reserve_elements(&ensemble.sum_count, 1);
    batch->first_comoment =
        und_reserve_elements(&ensemble.comoment_count, problem->quantities.row_count);
    return ensemble;
}

/* With d = coarse - fine and s = coarse + fine, the variances differ by cov(d, s). */
static und_row_bias compute_row_bias(const und_comoments *totals, double extrapolation)
{
    const double n = totals->sums[0][0];
    const double difference_sum = totals->sums[1][0], sum_sum = totals->sums[0][1];
    const double difference_variance =
        (totals->sums[2][0] - difference_sum * difference_sum / n) / (n - 1);
    const double sum_variance = (totals->sums[0][2] - sum_sum * sum_sum / n) / (n - 1);
    const double mean_difference = totals->center[0] + difference_sum / n;
    const und_estimate covariance = und_comoments_get_covariance(totals);
    return (und_row_bias){
        .mean_bias = {extrapolation * mean_difference,
                      extrapolation * sqrt(fmax(difference_variance, 0) / n)},
        .variance_bias = {extrapolation * covariance.value, extrapolation * covariance.se},
        .mean = (totals->center[1] + sum_sum / n - mean_difference) / 2,
        .std = sqrt(fmax(sum_variance + difference_variance - 2 * covariance.value, 0)) / 2,
    };
}

static void update_biases(und_grid_pair *pair)
{
    const und_quantity_list *quantities = &pair->problem->quantities;
    for (size_t row = 0; row < quantities->row_count; row++)
        pair->has_diverged |= !isfinite(pair->totals[row].sums[2][2]);
    for (const und_quantity *quantity = quantities->items;
         quantity < quantities->items + quantities->count; quantity++) {
        const double order = und_quantity_get_order(quantity, &pair->coarse);
        const double extrapolation = pair->has_diverged ? NAN
                                     : isinf(order)
                                         ? 0
                                         : 1 / (1 - pow((double)pair->refinement, -order));
        for (size_t i = 0; i < quantity->mean->count; i++)
            pair->biases[quantity->first_row + i] =
                compute_row_bias(&pair->totals[quantity->first_row + i], extrapolation);
    }
}

und_grid_pair *und_grid_pair_create(const und_pilot_problem *problem, const und_stage *stage,
                                    const und_sampler *sampler, size_t refinement, und_arena *arena)
{
    und_grid_pair *pair = und_alloc(arena, 1, sizeof *pair);
    *pair = (und_grid_pair){
        .problem = problem,
        .stage = und_stage_create_trial_copy(stage, arena),
        .fine = *sampler,
        .refinement = refinement,
        .totals = und_alloc(arena, problem->quantities.row_count, sizeof(und_comoments)),
        .biases = und_alloc(arena, problem->quantities.row_count, sizeof(und_row_bias)),
    };
    pair->fine.grid = und_sampler_create_reference_grid(sampler, refinement, arena);
    pair->coarse = und_sampler_coarsen(&pair->fine, refinement, arena);
    return problem->create_trial(problem->self, pair->stage, &pair->coarse, &pair->coarse_trial) &&
                   problem->create_trial(problem->self, und_stage_create_trial_copy(stage, arena),
                                         &pair->fine, &pair->fine_trial)
               ? pair
               : nullptr;
}

bool und_grid_pair_extend(und_grid_pair *pair, size_t particle_count)
{
    if (particle_count <= pair->particle_count)
        return true;
    const und_setup *setup = &pair->stage->setup;
    pair_batch batch = {.pair = pair, .first_particle = pair->particle_count};
    und_ensemble ensemble =
        create_pair_ensemble(pair->problem, &pair->coarse_trial, &pair->fine_trial, &batch);
    const size_t added_count = particle_count - pair->particle_count;
    if (!ensemble.width && ensemble.dim <= MAX_NARROW_DIM && added_count >= 4 * NARROW_WIDTH)
        ensemble.width = NARROW_WIDTH;
    const size_t granularity = ensemble.width ? ensemble.width : UND_LANES;
    ensemble.particle_count = und_divide_up(added_count, granularity) * granularity;
    ensemble.key = und_noise_key_fork(pair->stage->key, "grid pair", 0);
    if (!und_ensemble_run(&ensemble, pair->stage->execution_context, setup->arena, setup->error))
        return false;

    pair->particle_count += ensemble.particle_count;
    pair->has_diverged |= ensemble.totals.sums[batch.divergence_sum] > 0;
    for (size_t row = 0; !pair->has_diverged && row < pair->problem->quantities.row_count; row++)
        und_comoments_merge(&pair->totals[row],
                            &ensemble.totals.comoments[batch.first_comoment + row]);
    update_biases(pair);
    return true;
}

double und_grid_pair_get_relative_cost(size_t refinement)
{
    /* The coarse run draws the noise of every fine step again, which is most of a cheap step. */
    constexpr double noise_fraction = 0.6;
    return 1 + (double)refinement + noise_fraction * (double)(refinement - 1);
}

size_t und_grid_pair_get_min_particle_count(const und_pilot_problem *problem,
                                            const und_sampler *sampler)
{
    return und_larger(und_larger(problem->width, sampler->width), UND_LANES);
}

double und_grid_pair_estimate_bytes(const und_pilot_problem *problem, const und_ensemble *trial)
{
    pair_batch batch;
    const und_ensemble ensemble = create_pair_ensemble(problem, trial, trial, &batch);
    return und_ensemble_estimate_bytes(&ensemble) +
           3 * (double)trial->step_count * (sizeof(und_instant) + 3 * sizeof(size_t));
}
