/* Checks a metric's determinism, its floor and standard error on samples of the target, and that a
 * distance detects a sample of another distribution. */
#include "app/conformance/determinism.h"
#include "app/sampler/target.h"
#include "app/yaml/yaml.h"

#include <math.h>
#include <string.h>

enum { SAMPLE_SIZE = 2000, DRAW_COUNT = 12 };

/* The limit on a difference that should be 0, and the minimum of one that should not, in standard
 * errors. */
static constexpr double z_threshold = 4;
/* The root mean square of DRAW_COUNT standard normals exceeds this with probability 3e-6. */
static constexpr double max_rms_z = 2;

#define TWO_MODES "type: mixture, means: [[-1, 0.5], [1.5, -0.5]], weights: [0.4, 0.6], std: 0.7"

/* The first target that the metric accepts is used. */
static const struct {
    const char *data, *process;
} default_targets[] = {
    {"{" TWO_MODES "}", "vp"},
    {"{" TWO_MODES ", size: 200}", "vp"},
    {"{type: heartbeat, length: 10, period: 5}", "{type: binomial, steps: 32}"},
    {UND_CATEGORICAL_FIXTURE_DATA, "masked"},
};

typedef struct metric_fixture {
    und_setup setup;
    und_data data;
    und_process process;
    und_target_distribution target;
    und_metric metric;
    size_t value_count;
} metric_fixture;

static bool make_component(const und_setup *setup, und_kind kind, const und_node *spec,
                           const char *default_yaml, void *component)
{
    return (spec ||
            und_yaml_parse(default_yaml, (und_place){}, setup->arena, &spec, setup->error)) &&
           und_make(setup, kind, &spec, component);
}

static bool init_fixture(metric_fixture *self, const und_check_context *context,
                         size_t target_index)
{
    und_setup *setup = &self->setup;
    *setup = context->setup;
    if (!make_component(setup, UND_DATA, context->data, default_targets[target_index].data,
                        &self->data))
        return false;
    setup->data = &self->data;
    if (!make_component(setup, UND_PROCESS, context->process, default_targets[target_index].process,
                        &self->process))
        return false;
    setup->process = &self->process;
    self->target = und_target_create(setup, und_process_at(setup->process, 0),
                                     und_noise_key_for(0, "metric"), SAMPLE_SIZE);
    setup->target = &self->target;
    if (!make_component(setup, UND_METRIC, context->spec, nullptr, &self->metric))
        return false;
    self->value_count = und_metric_get_value_count(&self->metric);
    return !self->metric.prepare || self->metric.prepare(self->metric.self);
}

static und_sample draw_sample(const metric_fixture *self, size_t count, size_t draw_index)
{
    return self->target.draw_sample(
        &self->target,
        (und_sample_request){.count = count, .purpose = "check", .draw_index = draw_index});
}

/* Returns the values for `sample` followed by the floors, or nullptr if a callback fails. */
static const und_estimate *measure_with_floor(const metric_fixture *self, und_sample sample,
                                              size_t draw_index)
{
    und_estimate *estimates =
        und_alloc(self->setup.arena, 2 * self->value_count, sizeof *estimates);
    bool ok = self->metric.measure(self->metric.self, sample, estimates) &&
              und_metric_measure_floor(&self->metric, &self->target, draw_index,
                                       estimates + self->value_count);
    return ok ? estimates : nullptr;
}

/* A value that is constant over the target has no standard error, but has rounding error. */
static double compute_z_score(und_estimate a, und_estimate b)
{
    const double rounding_error = 1e-12 * fmin(fabs(a.value), fabs(b.value));
    return a.value == b.value ? 0 : (a.value - b.value) / (hypot(a.se, b.se) + rounding_error);
}

static bool check_determinism(und_check_context *context, const metric_fixture *self,
                              size_t target_index)
{
    const und_sample sample = draw_sample(self, SAMPLE_SIZE, 0);
    const und_estimate *expected = measure_with_floor(self, sample, 0);
    /* Noise is addressed by particle, so a longer sample starts with the same points. */
    const und_sample slice =
        und_sample_get_slice(draw_sample(self, SAMPLE_SIZE + UND_LANES, 0), 0, SAMPLE_SIZE);
    const und_estimate *repeated = expected ? measure_with_floor(self, slice, 0) : nullptr;

    und_set_thread_count(UND_CHECK_THREAD_COUNT);
    metric_fixture *other = und_alloc(self->setup.arena, 1, sizeof *other);
    const und_estimate *threaded = repeated && init_fixture(other, context, target_index)
                                       ? measure_with_floor(other, sample, 0)
                                       : nullptr;
    und_set_thread_count(1);
    if (!threaded)
        return false;

    bool is_finite = true;
    for (size_t i = 0; i < 2 * self->value_count; i++)
        is_finite &= isfinite(expected[i].value) && isfinite(expected[i].se) && expected[i].se >= 0;
    und_check_record_result(context, is_finite,
                            "the values, floors and standard errors are finite");
    const size_t byte_count = 2 * self->value_count * sizeof *expected;
    und_check_record_result(context, memcmp(expected, repeated, byte_count) == 0,
                            "a second call, with a larger `stride`, gives bit-identical results");
    und_check_record_result(context, memcmp(expected, threaded, byte_count) == 0,
                            "results are bit-identical on 1 and %d threads",
                            UND_CHECK_THREAD_COUNT);
    return true;
}

/* The root mean square of the z-scores detects a wrong floor, and a standard error that is too
 * small. */
static bool check_floor(und_check_context *context, const metric_fixture *self)
{
    const und_metric *metric = &self->metric;
    double floor_sum = 0, exact_sum = 0;
    for (size_t draw_index = 0; draw_index < DRAW_COUNT; draw_index++) {
        const und_estimate *estimates =
            measure_with_floor(self, draw_sample(self, SAMPLE_SIZE, draw_index), draw_index);
        if (!estimates)
            return false;
        for (size_t i = 0; i < self->value_count; i++) {
            floor_sum += pow(compute_z_score(estimates[i], estimates[self->value_count + i]), 2);
            if (metric->exact)
                exact_sum +=
                    pow(compute_z_score(estimates[i], (und_estimate){metric->exact[i], 0}), 2);
        }
    }
    const double floor_rms = sqrt(floor_sum / DRAW_COUNT / self->value_count);
    const double exact_rms = sqrt(exact_sum / DRAW_COUNT / self->value_count);
    und_check_record_result(context, floor_rms <= max_rms_z,
                            "%d samples of the target score at the floor: off by %.2g standard "
                            "errors (root mean square; limit %g)",
                            DRAW_COUNT, floor_rms, max_rms_z);
    /* An error that the draws share, such as a reference sample's, does not average out. */
    if (metric->exact)
        und_check_record_result(
            context, exact_rms <= z_threshold,
            "they score at `exact`: off by %.2g standard errors (root mean square; limit %g)",
            exact_rms, z_threshold);
    return true;
}

/* Shifts each real coordinate by its standard deviation. Symbols cannot be shifted, so each becomes
 * 0. */
static bool check_distance(und_check_context *context, const metric_fixture *self)
{
    const bool is_categorical = und_is_categorical(&self->process);
    und_sample sample = draw_sample(self, SAMPLE_SIZE, 0);
    double *values = und_alloc(self->setup.arena, sample.dim * sample.stride, sizeof *values);
    for (size_t i = 0; i < sample.dim && !is_categorical; i++) {
        const double shift = sqrt(self->target.compute_variance(&self->target, i));
        for (size_t k = 0; k < sample.count; k++)
            values[i * sample.stride + k] = sample.values[i * sample.stride + k] + shift;
    }
    sample.values = values;
    const und_estimate *estimates = measure_with_floor(self, sample, 0);
    if (!estimates)
        return false;
    double max_z = -INFINITY;
    for (size_t i = 0; i < self->value_count; i++)
        max_z = fmax(max_z, compute_z_score(estimates[i], estimates[self->value_count + i]));
    und_check_record_result(context, max_z > z_threshold,
                            "a %s sample exceeds the floor by %.3g standard errors (minimum %g)",
                            is_categorical ? "constant" : "shifted", max_z, z_threshold);
    return true;
}

static bool check_fixture(und_check_context *context, const metric_fixture *self,
                          size_t target_index)
{
    /* A sample of a finite data set repeats its training rows, and a metric defines its own floor
     * because that sample would not be a fair baseline. */
    const bool is_floor_comparable =
        !self->metric.measure_floor || !und_population(&self->data)->count;
    return check_determinism(context, self, target_index) &&
           (!is_floor_comparable || check_floor(context, self)) &&
           (!self->metric.is_distance || check_distance(context, self));
}

static bool check_first_accepted_target(und_check_context *context)
{
    und_error *error = context->setup.error;
    und_error first_rejection = {};
    for (size_t i = 0; i < sizeof default_targets / sizeof *default_targets; i++) {
        metric_fixture fixture = {};
        if (init_fixture(&fixture, context, i))
            return check_fixture(context, &fixture, i);
        if (error->status != UND_BAD_INPUT)
            return false;
        if (first_rejection.status == UND_OK)
            first_rejection = *error;
    }
    *error = first_rejection;
    return false;
}

bool und_check_metric(und_check_context *context)
{
    const int saved_thread_count = und_thread_count();
    und_set_thread_count(1);
    const bool was_tested = check_first_accepted_target(context);
    und_set_thread_count(saved_thread_count);
    if (!was_tested && context->setup.error->status == UND_OK)
        return und_fail(context->setup.error, UND_FAILED,
                        "a callback of the metric returned false without setting an error");
    return was_tested;
}
