/* Evaluates each requested metric on the final states and, as a baseline, on an exact sample of the
 * same size. */
#include "app/sampler/target.h"
#include "app/stages/sample_buffer.h"
#include "app/stages/simulate/recorder.h"

#include <string.h>

typedef struct metric_output {
    const char *name;
    und_metric metric;
    und_estimate_outputs estimate, floor;
} metric_output;

typedef struct metrics_recorder {
    und_setup target_setup; /* the stage's setup, with the posterior as its data under a guide */
    und_target_distribution target;
    size_t output_index, metric_count;
    metric_output *outputs;
} metrics_recorder;

/* A plugin's names must not collide with those of the stage's other datasets. */
static bool check_output_names(const und_stage *stage, const und_node *spec,
                               const metric_output *entry)
{
    static const char *const suffixes[] = {"", "_se", "_exact", "_floor", "_floor_se"};
    for (size_t i = 0; i < sizeof suffixes / sizeof *suffixes; i++) {
        const char *name = und_format(stage->setup.arena, "%s%s", entry->name, suffixes[i]);
        if (und_find_output(stage->outputs, name) || und_find_axis(stage->outputs, name))
            return und_node_refuse(spec, stage->setup.error,
                                   "metric %s is listed twice, or the stage has another dataset "
                                   "named \"%s\"; remove or rename the metric",
                                   entry->name, name);
    }
    const und_axis *axis = &entry->metric.axis;
    if (!axis->name)
        return true;
    const und_axis *existing = und_find_axis(stage->outputs, axis->name);
    if (existing
            ? existing->length == axis->length
            : !und_find_output(stage->outputs, axis->name) && strcmp(axis->name, entry->name) != 0)
        return true;
    return und_node_refuse(spec, stage->setup.error,
                           "metric %s has an axis \"%s\" of length %zu, but the stage has a "
                           "different dataset with that name; rename the axis",
                           entry->name, axis->name, axis->length);
}

/* Replaces *spec with its resolved form: a bare name, unless a parameter has a value. */
static bool plan_metric_output(const metrics_recorder *self, und_stage *stage,
                               const und_node **spec, metric_output *entry)
{
    const und_node *requested = *spec;
    const und_metric *metric = &entry->metric;
    if (!und_make(&self->target_setup, UND_METRIC, spec, &entry->metric))
        return false;
    entry->name = und_node_type(*spec);
    if ((*spec)->count == 1)
        *spec = und_node_get(*spec, "type");
    if (!check_output_names(stage, requested, entry))
        return false;

    und_output output = {.name = entry->name,
                         .units = metric->units,
                         .long_name = metric->long_name,
                         .axes = {metric->axis.name},
                         .headline = true};
    if (metric->axis.name)
        und_add_axis(stage->outputs, metric->axis);
    entry->estimate = und_add_estimate(stage->outputs, output, metric->exact);
    output.name = und_format(stage->setup.arena, "%s_floor", entry->name);
    output.long_name = und_format(stage->setup.arena, "%s, for an exact sample", metric->long_name);
    output.headline = false;
    entry->floor = und_add_estimate(stage->outputs, output, false);
    return true;
}

static bool plan_metric_outputs(metrics_recorder *self, und_stage *stage, const und_node **specs)
{
    const bool is_list = (*specs)->kind == UND_LIST;
    self->metric_count = is_list ? (*specs)->count : 1;
    self->outputs = und_alloc(stage->setup.arena, self->metric_count, sizeof(metric_output));
    und_node *resolved = und_node_new(stage->setup.arena, UND_LIST, self->metric_count);
    resolved->place = (*specs)->place;
    for (size_t i = 0; i < self->metric_count; i++) {
        resolved->items[i] = is_list ? (*specs)->items[i] : *specs;
        if (!plan_metric_output(self, stage, &resolved->items[i], &self->outputs[i]))
            return false;
    }
    *specs = resolved;
    return true;
}

static bool plan_metrics(void *instance, const und_recorder_context *context,
                         und_record_events *events)
{
    metrics_recorder *self = instance;
    const und_node *names = context->settings->metrics;
    und_stage *stage = context->stage;
    if (!names)
        return true;
    self->target_setup = stage->setup;
    if (context->sampler->guide.model)
        self->target_setup.data = context->sampler->guide.posterior;
    if (!self->target_setup.data)
        return und_node_refuse(names, stage->setup.error,
                               "metrics requires a target distribution, but the posterior of guide "
                               "'%s' is unknown; remove `metrics`",
                               und_node_type(und_node_get(stage->setup.node, "guide")));
    self->target = und_target_create(
        &self->target_setup,
        und_sampler_get_target_instant(context->sampler, context->sampler->grid.step_count),
        stage->key,
        und_sample_get_buffer_size(context->sampler->particle_count, stage->setup.data->dim));
    self->target_setup.target = &self->target;
    if (und_is_nonlinear_sde(stage->setup.process) &&
        self->target.at.t > stage->setup.process->t_small)
        return und_node_refuse(
            names, stage->setup.error,
            "metrics cannot be evaluated at t = %g: under a nonlinear process the target "
            "distribution is known only for t <= %g; run in reverse to the end",
            self->target.at.t, stage->setup.process->t_small);
    if (!plan_metric_outputs(self, stage, &context->settings->metrics))
        return false;
    /* A typical metric draws a reference sample, and another for its floor. */
    stage->memory_bytes += 2.0 * (double)(self->metric_count * self->target.count) *
                           (double)stage->setup.data->dim * sizeof(double);
    self->output_index = und_sample_add_output(context->ensemble, self->target.count);
    und_add_attribute(stage->outputs, "metric_particles",
                      und_format(stage->setup.arena, "%zu", self->target.count));
    *events = UND_RECORD_AT_END;
    return true;
}

static void observe_metrics(const void *instance, const und_step_record *step_record)
{
    und_sample_record_tile(step_record->tile_context,
                           ((const metrics_recorder *)instance)->output_index, step_record->x);
}

static bool write_metric_output(const metrics_recorder *self, const und_recorder_context *context,
                                const metric_output *entry)
{
    const und_metric *metric = &entry->metric;
    und_stage *stage = context->stage;
    und_estimate *value =
        und_alloc(stage->setup.arena, und_metric_get_value_count(metric), sizeof *value);
    und_estimate *floor =
        und_alloc(stage->setup.arena, und_metric_get_value_count(metric), sizeof *floor);
    const und_sample sample = und_sample_get_recorded(context->ensemble, self->output_index);
    und_error *error = self->target_setup.error;
    *error = (und_error){};
    if ((metric->prepare && !metric->prepare(metric->self)) ||
        !metric->measure(metric->self, sample, value) ||
        !und_metric_measure_mean_floor(metric, &self->target, floor))
        return und_fail(stage->setup.error, UND_FAILED, "metric %s failed: %s", entry->name,
                        und_format(stage->setup.arena, "%s",
                                   *error->message ? error->message : "it set no error"));
    return und_stage_write_estimates(stage, entry->estimate, value, metric->exact) &&
           und_stage_write_estimates(stage, entry->floor, floor, nullptr);
}

static bool finish_metrics(const void *instance, const und_recorder_context *context)
{
    const metrics_recorder *self = instance;
    for (size_t i = 0; i < self->metric_count; i++)
        if (!write_metric_output(self, context, &self->outputs[i]))
            return false;
    return true;
}

const und_recorder und_metrics_recorder = {
    .size = sizeof(metrics_recorder),
    .plan = plan_metrics,
    .observe = observe_metrics,
    .finish = finish_metrics,
};
