/* The sliced 2-Wasserstein distance between the sample and a sample of the target. */
#include <undiffuse/plugin.h>

typedef struct sliced_wasserstein {
    const und_target_distribution *target;
    und_sample reference;
} sliced_wasserstein;

static bool draw_reference(void *fields)
{
    sliced_wasserstein *self = fields;
    self->reference = und_target_draw_sample(self->target, self->target->count, "reference");
    return true;
}

static bool measure_distance(const void *fields, und_sample sample, und_estimate *out)
{
    const sliced_wasserstein *self = fields;
    und_batch_statistic distance =
        und_compute_sliced_wasserstein(sample, self->reference, self->target->key);
    *out = und_batch_statistic_get_estimate(&distance);
    return true;
}

static bool create_metric(void *fields, const und_setup *setup, und_metric *metric)
{
    sliced_wasserstein *self = fields;
    self->target = setup->target;
    metric->long_name = "sliced 2-Wasserstein distance";
    metric->units = UND_DATA_UNITS;
    metric->is_distance = true;
    metric->prepare = draw_reference;
    metric->measure = measure_distance;
    return true;
}

const und_plugin undiffuse_plugin = {
    .abi_version = UND_ABI_VERSION,
    .kind = UND_METRIC,
    .name = "sliced_wasserstein",
    .summary = "the root mean square of the 2-Wasserstein distance over projections",
    .size = sizeof(sliced_wasserstein),
    .create.metric = create_metric,
};
