/* Eq. 9 of Sohl-Dickstein et al. 2015: p(x_0) is the mean, over forward paths, of the weight
 *
 *     pi(x_T) times the product over t of p(x at t - 1 | x_t) / q(x_t | x at t - 1).
 *
 * The mean of its logarithm is K, and in the quasi-static limit all paths have equal weight. */
#include "app/stages/bound/bound.h"

#include <undiffuse/vector_math.h>

#include <math.h>

/* State rows: the current path's log-weight; over completed paths, the maximum log-weight, the sums
 * of the weights and squared weights relative to that maximum, and Welford's accumulators; then x.
 */
enum { LOG_WEIGHT, MAX_LOG_WEIGHT, SUM, SUM_OF_SQUARES, MEAN, SQUARED_DEVIATIONS, STATE };
enum { LIKELIHOOD_MOMENT, EFFECTIVE_SIZE_MOMENT, VARIANCE_MOMENT, MOMENT_COUNT };

static double *get_state_row(const und_importance_sampler *sampler,
                             const und_tile_context *tile_context, size_t row)
{
    return tile_context->state + (sampler->first_row + row) * tile_context->tile.width;
}

/* Returns the distribution of one forward step from x. At beta = 1 it is the stationary
 * distribution. */
static und_diagonal_distribution compute_forward_distribution(const und_process *process,
                                                              const und_tile *tile, double beta,
                                                              const double *x)
{
    const size_t size = tile->dim * tile->width;
    double *mean = und_scratch(tile, tile->dim);
    if (und_is_binomial_chain(process)) {
        for (size_t i = 0; i < size; i++)
            mean[i] = und_bit_rate(1 - beta, process->base_rate, x[i]);
        return (und_diagonal_distribution){.mean = mean};
    }
    double *variance = und_scratch(tile, tile->dim);
    und_scale(size, sqrt(1 - beta), x, mean);
    und_fill(size, beta, variance);
    return (und_diagonal_distribution){mean, variance};
}

UND_VECTORISED static void add_log_density(const und_tile *tile,
                                           und_diagonal_distribution distribution, const double *x,
                                           double sign, double *sum)
{
    const size_t width = tile->width;
    for (size_t row = 0; row < tile->dim * width; row += width) {
        if (!distribution.variance) {
#pragma omp simd
            for (size_t lane = 0; lane < width; lane++)
                sum[lane] +=
                    sign * und_log(und_bit_chance(distribution.mean[row + lane], x[row + lane]));
            continue;
        }
#pragma omp simd
        for (size_t lane = 0; lane < width; lane++) {
            double error = x[row + lane] - distribution.mean[row + lane];
            double variance = distribution.variance[row + lane];
            sum[lane] -= sign * (error * error / variance + und_log(2 * M_PI * variance)) / 2;
        }
    }
}

void und_bound_compute_stationary_log_density(const und_process *process, const und_tile *tile,
                                              const double *x, double *out)
{
    und_fill(tile->width, 0, out);
    add_log_density(tile, compute_forward_distribution(process, tile, 1, x), x, 1, out);
}

void und_bound_add_decoder_log_density(const und_model *model, const und_decoder *decoder,
                                       und_step_variance variance, const und_tile *tile,
                                       const double *x, const double *clean, double *sum)
{
    const und_process *chain = model->process;
    if (decoder->kind == UND_FORWARD_DECODER) {
        add_log_density(tile, compute_forward_distribution(chain, tile, chain->beta[1], x), clean,
                        1, sum);
        return;
    }
    /* At t = 1 the reverse distribution is that of x_0, but for a variance taken from `links`. */
    const und_links links = und_links_at(chain, tile);
    und_fill(tile->width, decoder->variance, links.beta);
    und_fill(tile->width, decoder->variance, links.variance);
    const und_diagonal_distribution prediction =
        und_bound_compute_reverse_distribution(model, variance, tile, links, x);
    und_decoder_clamp_kernel(decoder, tile, (double *)prediction.mean,
                             (double *)prediction.variance);
    if (decoder->kind == UND_DISCRETIZED_DECODER)
        und_decoder_add_bin_log_density(decoder, tile, prediction, clean, sum);
    else
        add_log_density(tile, prediction, clean, 1, sum);
}

static void finish_path(const und_importance_sampler *sampler, const und_tile_context *tile_context,
                        size_t completed_count)
{
    const double *log_weight = get_state_row(sampler, tile_context, LOG_WEIGHT);
    double *max_log_weight = get_state_row(sampler, tile_context, MAX_LOG_WEIGHT);
    double *sum = get_state_row(sampler, tile_context, SUM);
    double *sum_of_squares = get_state_row(sampler, tile_context, SUM_OF_SQUARES);
    double *mean = get_state_row(sampler, tile_context, MEAN);
    double *squared_deviations = get_state_row(sampler, tile_context, SQUARED_DEVIATIONS);
    for (size_t lane = 0; lane < tile_context->tile.width; lane++) {
        double previous_max = completed_count ? max_log_weight[lane] : -INFINITY;
        max_log_weight[lane] = fmax(previous_max, log_weight[lane]);
        double rescale = exp(previous_max - max_log_weight[lane]);
        double weight = exp(log_weight[lane] - max_log_weight[lane]);
        sum[lane] = rescale * sum[lane] + weight;
        sum_of_squares[lane] = rescale * rescale * sum_of_squares[lane] + weight * weight;
        double deviation = log_weight[lane] - mean[lane];
        mean[lane] += deviation / (double)(completed_count + 1);
        squared_deviations[lane] += deviation * (log_weight[lane] - mean[lane]);
    }
}

static void finish_examples(const und_importance_sampler *sampler, und_tile_context *tile_context)
{
    const und_tile *tile = &tile_context->tile;
    const double path_count = (double)sampler->path_count;
    const double *sum = get_state_row(sampler, tile_context, SUM);
    double *values = und_scratch(tile, MOMENT_COUNT);
    for (size_t lane = 0; lane < tile->width; lane++) {
        values[LIKELIHOOD_MOMENT * tile->width + lane] =
            get_state_row(sampler, tile_context, MAX_LOG_WEIGHT)[lane] +
            log(sum[lane] / path_count) + sampler->log_jacobian;
        values[EFFECTIVE_SIZE_MOMENT * tile->width + lane] =
            sum[lane] * sum[lane] / get_state_row(sampler, tile_context, SUM_OF_SQUARES)[lane];
        values[VARIANCE_MOMENT * tile->width + lane] =
            get_state_row(sampler, tile_context, SQUARED_DEVIATIONS)[lane] /
            fmax(path_count - 1, 1);
    }
    for (size_t i = 0; i < MOMENT_COUNT; i++)
        und_moments_add(&tile_context->accumulators.moments[sampler->first_moment + i],
                        values + i * tile->width, tile->count);
}

void und_importance_sampler_step(const und_importance_sampler *sampler,
                                 und_tile_context *tile_context, const double *clean, size_t index)
{
    const und_process *chain = sampler->model->process;
    und_tile *tile = &tile_context->tile;
    const size_t t = index % chain->steps + 1;
    const double beta = chain->beta[t];
    double *log_weight = get_state_row(sampler, tile_context, LOG_WEIGHT);
    double *state = get_state_row(sampler, tile_context, STATE);
    const double *previous_x = t == 1 ? clean : state;
    if (t == 1)
        und_fill(tile->width, 0, log_weight);

    /* One forward step is the t = 1 marginal of a chain whose first beta is `beta`. */
    und_process one_step_chain = *chain;
    one_step_chain.sample_marginal = nullptr; /* the default reads only alpha and sigma */
    const bool is_binomial = und_is_binomial_chain(chain);
    und_tile_set_time(tile, &(und_instant){.alpha = is_binomial ? 1 - beta : sqrt(1 - beta),
                                           .sigma = sqrt(beta)});
    tile->noise.step = (uint32_t)index;
    const double *x = und_bound_add_noise(&one_step_chain, tile, previous_x,
                                          und_bound_draw_noise(chain, tile, UND_DRAW_INTEGRATOR));
    add_log_density(tile, compute_forward_distribution(chain, tile, beta, previous_x), x, -1,
                    log_weight);

    const und_instant at = und_process_at(chain, (double)t);
    und_tile_set_time(tile, &at);
    if (t == 1)
        und_bound_add_decoder_log_density(sampler->model, &sampler->decoder, sampler->variance,
                                          tile, x, clean, log_weight);
    else
        add_log_density(tile,
                        und_bound_compute_reverse_distribution(sampler->model, sampler->variance,
                                                               tile, und_links_at(chain, tile), x),
                        previous_x, 1, log_weight);
    und_scale(tile->dim * tile->width, 1, x, state);
    if (t < chain->steps)
        return;
    add_log_density(tile, compute_forward_distribution(chain, tile, 1, x), x, 1, log_weight);
    finish_path(sampler, tile_context, index / chain->steps);
    if (index + 1 == sampler->path_count * chain->steps)
        finish_examples(sampler, tile_context);
}

void und_importance_sampler_plan(und_importance_sampler *sampler, und_stage *stage,
                                 und_ensemble *ensemble)
{
    const und_setup *setup = &stage->setup;
    sampler->model = setup->model;
    sampler->decoder = und_decoder_create(setup, sampler->variance);
    sampler->log_jacobian = und_data_log_jacobian(setup->data);
    sampler->first_row = und_reserve_elements(&ensemble->state_row_count, STATE + setup->data->dim);
    sampler->first_moment = und_reserve_elements(&ensemble->moment_count, MOMENT_COUNT);
    ensemble->step_count += sampler->path_count * setup->process->steps;
    sampler->likelihood =
        und_stage_add_summary_estimate(stage, "importance_log_likelihood", "nats",
                                       "log of the mean weight of an example's paths", false);
    sampler->effective_sample_size = und_stage_add_summary_estimate(
        stage, "effective_sample_size", "1", "effective sample size of an example's paths", false);
    if (sampler->path_count > 1)
        sampler->log_weight_std =
            und_stage_add_summary_estimate(stage, "log_weight_spread", "nats",
                                           "standard deviation of an example's log-weights", false);
}

static und_estimate estimate_root_mean(const und_moments *moments)
{
    const und_estimate mean = und_moments_get_mean(moments);
    const double root = sqrt(mean.value);
    return (und_estimate){root, root > 0 ? mean.se / (2 * root) : 0};
}

bool und_importance_sampler_write(const und_importance_sampler *sampler, und_stage *stage,
                                  const und_accumulators *totals)
{
    const und_moments *moments = totals->moments + sampler->first_moment;
    return und_stage_write_moments(stage, sampler->likelihood, und_moments_get_mean,
                                   moments + LIKELIHOOD_MOMENT, nullptr) &&
           und_stage_write_moments(stage, sampler->effective_sample_size, und_moments_get_mean,
                                   moments + EFFECTIVE_SIZE_MOMENT, nullptr) &&
           (!sampler->log_weight_std.value ||
            und_stage_write_moments(stage, sampler->log_weight_std, estimate_root_mean,
                                    moments + VARIANCE_MOMENT, nullptr));
}
