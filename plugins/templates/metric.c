/* The energy distance 2 E|x - y|^p - E|x - x'|^p - E|y - y'|^p between the sample x and the target
 * y (Szekely and Rizzo 2013). For 0 < p < 2 it is 0 only if their distributions are equal. Disjoint
 * pairs of points give independent, unbiased terms, so the standard error is that of a mean. */
#include <undiffuse/plugin.h>

#include <math.h>

typedef struct energy_distance {
    double exponent;
    const und_target_distribution *target;
    und_sample reference;
} energy_distance;

static double compute_cost(const energy_distance *self, und_sample a, size_t a_index, und_sample b,
                           size_t b_index)
{
    double squared_distance = 0;
    for (size_t i = 0; i < a.dim; i++)
        squared_distance +=
            pow(a.values[i * a.stride + a_index] - b.values[i * b.stride + b_index], 2);
    return pow(squared_distance, self->exponent / 2);
}

static bool draw_reference(void *fields)
{
    energy_distance *self = fields;
    self->reference = und_target_draw_sample(self->target, self->target->count, "reference");
    return true;
}

static bool measure_distance(const void *fields, und_sample x, und_estimate *out)
{
    const energy_distance *self = fields;
    const und_sample y = self->reference;
    und_moments moments = {0};
    for (size_t k = 0; k + 1 < x.count; k += 2) {
        double between = compute_cost(self, x, k, y, k + 1) + compute_cost(self, x, k + 1, y, k);
        double within = compute_cost(self, x, k, x, k + 1) + compute_cost(self, y, k, y, k + 1);
        double term = between - within;
        und_moments_add(&moments, &term, 1);
    }
    *out = und_moments_get_mean(&moments);
    return true;
}

static bool create_metric(void *fields, const und_setup *setup, und_metric *metric)
{
    energy_distance *self = fields;
    if (self->exponent >= 2)
        return und_refuse(setup, "exponent", "exponent = %g must be less than 2", self->exponent);
    if (setup->target->count < 4)
        return und_refuse(setup, nullptr, "this metric needs at least 4 particles, but has %zu",
                          setup->target->count);
    self->target = setup->target;
    metric->long_name = "energy distance";
    metric->is_distance = true;
    metric->prepare = draw_reference;
    metric->measure = measure_distance;
    return true;
}

static const und_param params[] = {
    {.key = "exponent",
     .type = UND_REAL,
     .fallback = "1",
     .bounds = UND_POSITIVE,
     .offset = offsetof(energy_distance, exponent),
     .help = "the power p of the Euclidean distance, less than 2"},
    {},
};

const und_plugin undiffuse_plugin = {
    .abi_version = UND_ABI_VERSION,
    .kind = UND_METRIC,
    .name = "template",
    .summary = "the energy distance from the target",
    .params = params,
    .size = sizeof(energy_distance),
    .create.metric = create_metric,
};
