/* The KL divergence of the sample from the target, over cells of equal target probability or, for
 * categorical states, over whole sequences. */
#include "metrics/common/partition.h"
#include "metrics/common/sequence_target.h"

#include <math.h>

enum { SAMPLE_FROM_TARGET, TARGET_FROM_SAMPLE };

typedef struct kl_metric {
    partition cells; /* first, since its callbacks receive the metric's `self` */
    sequence_target sequences;
    int direction;
} kl_metric;

static bool measure_sequence_kl(const void *fields, und_sample sample, und_estimate *out)
{
    const sequence_frequency *list;
    const size_t count =
        sequence_target_count(&((const kl_metric *)fields)->sequences, sample, &list);
    double kl = 0;
    double second_moment = 0;
    for (size_t i = 0; i < count; i++) {
        const double log_ratio = log(list[i].fraction) - list[i].log_probability;
        kl += list[i].fraction * log_ratio;
        second_moment += list[i].fraction * log_ratio * log_ratio;
    }
    *out = (und_estimate){kl, sqrt(fmax(second_moment - kl * kl, 0) / (double)sample.count)};
    return true;
}

/* A sequence that is absent from the sample counts as half an occurrence. */
static bool measure_reversed_sequence_kl(const void *fields, und_sample sample, und_estimate *out)
{
    const sequence_target *target = &((const kl_metric *)fields)->sequences;
    const sequence_frequency *list;
    const size_t count = sequence_target_count(target, sample, &list);
    double kl = -target->distribution->entropy;
    double seen_probability = 0;
    double ratio_moment = 0;
    for (size_t i = 0; i < count; i++) {
        const double probability = exp(list[i].log_probability);
        kl -= probability * log(list[i].fraction);
        seen_probability += probability;
        ratio_moment += probability * probability / list[i].fraction;
    }
    *out = (und_estimate){
        kl + (1 - seen_probability) * log(2 * (double)sample.count),
        sqrt(fmax(ratio_moment - seen_probability * seen_probability, 0) / (double)sample.count)};
    return true;
}

/* The standard error is from the delta method, and includes both the sample and the reference. */
static bool measure_kl(const void *fields, und_sample sample, und_estimate *out)
{
    const partition *self = fields;
    const double *fractions = partition_compute_fractions(self, sample);
    double kl = 0;
    double second_moment = 0;
    double ratio_moment = 0;
    for (size_t cell = 0; cell < self->cell_count; cell++) {
        double log_ratio = fractions[cell] > 0 ? log(fractions[cell] / self->mass[cell]) : 0;
        kl += fractions[cell] * log_ratio;
        second_moment += fractions[cell] * log_ratio * log_ratio;
        ratio_moment += fractions[cell] * fractions[cell] / self->mass[cell];
    }
    double variance =
        (second_moment - kl * kl) / sample.count + (ratio_moment - 1) / self->reference_count;
    *out = (und_estimate){.value = kl, .se = sqrt(fmax(variance, 0))};
    return true;
}

static bool create_metric(void *fields, const und_setup *setup, und_metric *metric)
{
    kl_metric *self = fields;
    const bool is_reversed = self->direction == TARGET_FROM_SAMPLE;
    metric->units = "nats";
    if (und_is_categorical(setup->process)) {
        metric->long_name = is_reversed
                                ? "KL divergence of the target from the sample, over sequences"
                                : "KL divergence of the sample from the target, over sequences";
        metric->measure = is_reversed ? measure_reversed_sequence_kl : measure_sequence_kl;
        return sequence_target_init_frequencies(&self->sequences, setup, metric);
    }
    if (is_reversed)
        return und_refuse(
            setup, "direction",
            "direction = target_from_sample needs categorical states; remove direction");
    metric->long_name = "KL divergence of the sample from the target, over cells";
    metric->measure = measure_kl;
    return partition_init_metric(&self->cells, setup, metric);
}

static const und_param kl_params[] = {
    {.key = "partition", .type = UND_INCLUDE, .table = partition_params},
    {.key = "direction",
     .type = UND_CHOICE,
     .offset = offsetof(kl_metric, direction),
     .choices = (const char *const[]){"sample_from_target", "target_from_sample", nullptr},
     .help =
         "KL(sample || target), which is the default, or for sequences also KL(target || sample)"},
    {},
};

const und_plugin undiffuse_plugin = {
    .abi_version = UND_ABI_VERSION,
    .kind = UND_METRIC,
    .name = "kl",
    .summary = "the KL divergence of the sample from the target, over cells or whole sequences",
    .params = kl_params,
    .size = sizeof(kl_metric),
    .create.metric = create_metric,
};
