#include "app/sampler/smc_error.h"

#include "app/sampler/smc.h"

#include <math.h>

/* A coordinate whose posterior variance is below this fraction of the data's is observed. */
static constexpr double min_relative_variance = 1e-10;

/* The groups of one observation. */
typedef struct group_set {
    const double *summaries;
    size_t count, stride;
    double *evidence_weights, *equal_weights; /* [count]; both 0 for an infeasible group */
} group_set;

/* Sets the weights, and returns every field but `bias`. */
static und_smc_error weigh_groups(const group_set *set)
{
    double maximum = -INFINITY, feasible_count = 0, mean = 0, total = 0;
    for (size_t g = 0; g < set->count; g++) {
        maximum = fmax(maximum, set->summaries[g * set->stride]);
        feasible_count += set->equal_weights[g] = isfinite(set->summaries[g * set->stride]);
    }
    if (feasible_count == 0)
        return (und_smc_error){-INFINITY, INFINITY, INFINITY, INFINITY};
    for (size_t g = 0; g < set->count; g++) {
        const double log_evidence = set->summaries[g * set->stride];
        set->equal_weights[g] /= feasible_count;
        total += set->evidence_weights[g] = exp(log_evidence - maximum);
        mean += isfinite(log_evidence) ? log_evidence / feasible_count : 0;
    }
    double log_variance = 0, weight_variance = 0;
    for (size_t g = 0; g < set->count; g++) {
        set->evidence_weights[g] /= total;
        weight_variance += pow(set->evidence_weights[g] - 1 / (double)set->count, 2);
        if (set->equal_weights[g] > 0)
            log_variance += pow(set->summaries[g * set->stride] - mean, 2);
    }
    return (und_smc_error){
        .log_evidence = maximum + log(total / (double)set->count),
        .log_evidence_se = sqrt(weight_variance * (double)set->count / ((double)set->count - 1)),
        .spread = sqrt(log_variance / (feasible_count - 1))};
}

typedef struct coordinate_moments {
    double mean, variance;
} coordinate_moments;

static coordinate_moments pool_groups(const group_set *set, const double *weights, size_t dim,
                                      size_t coordinate)
{
    const double *means = set->summaries + 1 + coordinate, *variances = means + dim;
    coordinate_moments pooled = {};
    for (size_t g = 0; g < set->count; g++)
        pooled.mean += weights[g] * means[g * set->stride];
    for (size_t g = 0; g < set->count; g++)
        pooled.variance += weights[g] * (variances[g * set->stride] +
                                         pow(means[g * set->stride] - pooled.mean, 2));
    return pooled;
}

und_smc_error und_smc_estimate_error(const und_data *data, const double *summaries,
                                     size_t observation_count, size_t group_count,
                                     und_arena *scratch)
{
    const size_t dim = data->dim, row_count = und_smc_count_summary_rows(dim);
    const double share = 1 / (double)observation_count;
    group_set set = {summaries, group_count, observation_count * row_count,
                     und_alloc(scratch, group_count, sizeof(double)),
                     und_alloc(scratch, group_count, sizeof(double))};
    double *squared_biases = und_alloc(scratch, 2 * dim, sizeof *squared_biases);
    und_smc_error total = {};
    for (size_t o = 0; o < observation_count; o++, set.summaries += row_count) {
        const und_smc_error error = weigh_groups(&set);
        if (isinf(error.bias))
            return error;
        total.log_evidence += share * error.log_evidence;
        total.log_evidence_se = hypot(total.log_evidence_se, share * error.log_evidence_se);
        total.spread = hypot(total.spread, sqrt(share) * error.spread);
        for (size_t i = 0; i < dim; i++) {
            const coordinate_moments biased = pool_groups(&set, set.equal_weights, dim, i);
            const coordinate_moments unbiased = pool_groups(&set, set.evidence_weights, dim, i);
            const double variance = fmax(biased.variance, unbiased.variance);
            if (!(variance > min_relative_variance * data->variance[i]))
                continue;
            squared_biases[i] += share * pow(biased.mean - unbiased.mean, 2) / variance;
            squared_biases[dim + i] +=
                share * pow(sqrt(biased.variance) - sqrt(unbiased.variance), 2) / variance;
        }
    }
    for (size_t i = 0; i < 2 * dim; i++)
        total.bias = fmax(total.bias, sqrt(squared_biases[i]));
    return total;
}
