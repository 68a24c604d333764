/* The KL divergence of the sample's transition frequencies from a Markov chain's matrix, averaged
 * over all pairs of adjacent sites. */
#include "metrics/common/sequence_target.h"

#include <math.h>

/* By the delta method, the standard error is that of the sequences' mean log-ratios. */
static bool measure_transition_kl(const void *fields, und_sample sample, und_estimate *out)
{
    const sequence_target *self = fields;
    const und_setup *setup = self->target->setup;
    const size_t count = und_process_get_symbol_count(setup->process);
    double *log_ratios = und_alloc(setup->arena, count * count, sizeof *log_ratios);
    double *row_totals = und_alloc(setup->arena, count, sizeof *row_totals);
    double *means = und_alloc(setup->arena, sample.count, sizeof *means);
    const double *last_site = sample.values + (sample.dim - 1) * sample.stride;
    for (const double *x = sample.values; x < last_site; x += sample.stride)
        for (size_t n = 0; n < sample.count; n++) {
            if (fmax(x[n], x[sample.stride + n]) >= (double)count)
                return und_fail(setup->error, UND_FAILED, "sample %zu still contains a mask", n);
            log_ratios[(size_t)x[n] * count + (size_t)x[sample.stride + n]]++;
            row_totals[(size_t)x[n]]++;
        }
    for (size_t pair = 0; pair < count * count; pair++)
        if (log_ratios[pair] > 0)
            log_ratios[pair] = log(log_ratios[pair] / row_totals[pair / count]) -
                               log(self->distribution->transition[pair]);
    for (const double *x = sample.values; x < last_site; x += sample.stride)
        for (size_t n = 0; n < sample.count; n++)
            means[n] += log_ratios[(size_t)x[n] * count + (size_t)x[sample.stride + n]] /
                        (double)(sample.dim - 1);
    und_moments moments = {};
    und_moments_add(&moments, means, sample.count);
    *out = und_moments_get_mean(&moments);
    if (!isfinite(out->value)) /* a transition has probability 0 */
        *out = (und_estimate){.value = INFINITY};
    return true;
}

static bool create_metric(void *fields, const und_setup *setup, und_metric *metric)
{
    const und_symbol_distribution *distribution = setup->data->symbol_distribution;
    if (!distribution || !distribution->transition || setup->data->dim < 2)
        return und_refuse(setup, nullptr,
                          "metric transition_kl needs a target that is a markov_chain with length "
                          "of at least 2; use sample_log_likelihood");
    metric->long_name = "KL divergence of the sample's transitions from the chain's, per pair";
    metric->units = "nats";
    metric->is_distance = true;
    metric->measure = measure_transition_kl;
    return sequence_target_init(fields, setup, metric);
}

const und_plugin undiffuse_plugin = {
    .abi_version = UND_ABI_VERSION,
    .kind = UND_METRIC,
    .name = "transition_kl",
    .summary = "the KL divergence of the sample's transition frequencies from a Markov chain's",
    .size = sizeof(sequence_target),
    .create.metric = create_metric,
};
