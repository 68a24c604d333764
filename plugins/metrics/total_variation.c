/* The total variation distance from the target, over cells of equal target probability or, for
 * categorical states, over whole sequences. */
#include "metrics/common/partition.h"
#include "metrics/common/sequence_target.h"

#include <math.h>

typedef struct total_variation {
    partition cells; /* first, since its callbacks receive the metric's `self` */
    sequence_target sequences;
} total_variation;

static bool measure_sequence_variation(const void *fields, und_sample sample, und_estimate *out)
{
    const sequence_frequency *list;
    const size_t count =
        sequence_target_count(&((const total_variation *)fields)->sequences, sample, &list);
    double excess = 0;
    double excess_fraction = 0;
    for (size_t i = 0; i < count; i++) {
        const double difference = list[i].fraction - exp(list[i].log_probability);
        excess += fmax(difference, 0);
        excess_fraction += difference > 0 ? list[i].fraction : 0;
    }
    const double size = (double)sample.count;
    *out =
        (und_estimate){excess, und_estimate_proportion(fmin(excess_fraction, 1) * size, size).se};
    return true;
}

/* The standard error is that of the sample's and the reference's fractions in the cells where the
 * sample exceeds the target. */
static bool measure_total_variation(const void *fields, und_sample sample, und_estimate *out)
{
    const partition *self = fields;
    const double *fractions = partition_compute_fractions(self, sample);
    double excess = 0;
    double excess_cell_fraction = 0;
    for (size_t cell = 0; cell < self->cell_count; cell++) {
        excess += fmax(fractions[cell] - self->mass[cell], 0);
        excess_cell_fraction += fractions[cell] > self->mass[cell] ? fractions[cell] : 0;
    }
    und_estimate sample_fraction =
        und_estimate_proportion(fmin(excess_cell_fraction, 1) * sample.count, sample.count);
    und_estimate reference_fraction = und_estimate_proportion(
        (excess_cell_fraction - excess) * self->reference_count, self->reference_count);
    *out = (und_estimate){.value = excess, .se = hypot(sample_fraction.se, reference_fraction.se)};
    return true;
}

static bool create_metric(void *fields, const und_setup *setup, und_metric *metric)
{
    total_variation *self = fields;
    if (und_is_categorical(setup->process)) {
        metric->long_name = "total variation from the target, over sequences";
        metric->measure = measure_sequence_variation;
        return sequence_target_init_frequencies(&self->sequences, setup, metric);
    }
    metric->long_name = "total variation from the target, over cells";
    metric->measure = measure_total_variation;
    return partition_init_metric(&self->cells, setup, metric);
}

const und_plugin undiffuse_plugin = {
    .abi_version = UND_ABI_VERSION,
    .kind = UND_METRIC,
    .name = "total_variation",
    .summary = "the total variation distance from the target, over cells or whole sequences",
    .params = partition_params,
    .size = sizeof(total_variation),
    .create.metric = create_metric,
};
