/* The mean log-probability of the sampled sequences under the target. A sampler that favors
 * probable sequences exceeds the exact value, which is minus the entropy. */
#include "metrics/common/sequence_target.h"

#include <math.h>

typedef struct sample_log_likelihood {
    sequence_target sequences;
    double exact;
} sample_log_likelihood;

static bool measure_log_likelihood(const void *fields, und_sample sample, und_estimate *out)
{
    const sample_log_likelihood *self = fields;
    const double *log_probabilities = sequence_target_evaluate(&self->sequences, sample);
    und_moments moments = {};
    und_moments_add(&moments, log_probabilities, sample.count);
    *out = und_moments_get_mean(&moments);
    if (!isfinite(out->value)) /* a sequence has probability 0 */
        *out = (und_estimate){.value = -INFINITY};
    return true;
}

static bool create_metric(void *fields, const und_setup *setup, und_metric *metric)
{
    sample_log_likelihood *self = fields;
    if (!sequence_target_init(&self->sequences, setup, metric))
        return false;
    self->exact = self->sequences.distribution ? -self->sequences.distribution->entropy : NAN;
    metric->long_name = "mean log-probability of the sampled sequences under the target";
    metric->units = "nats";
    metric->exact = &self->exact;
    metric->measure = measure_log_likelihood;
    return true;
}

const und_plugin undiffuse_plugin = {
    .abi_version = UND_ABI_VERSION,
    .kind = UND_METRIC,
    .name = "sample_log_likelihood",
    .summary = "the mean log-probability of sampled sequences, which should be minus the entropy",
    .size = sizeof(sample_log_likelihood),
    .create.metric = create_metric,
};
