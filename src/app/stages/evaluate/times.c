/* The times at which a model is evaluated. */
#include "app/sampler/noise_scales.h"
#include "app/stages/evaluate/evaluate.h"

#include <math.h>

enum { DEFAULT_TIME_COUNT = 25, MAX_TIME_COUNT = 100000 };
/* The default noise levels extend this factor beyond the data's length scales. */
static constexpr double scale_margin = 10;

static und_array make_time_array(const double *times, size_t count)
{
    return (und_array){.values = times, .count = count, .rank = 1, .shape = {count}};
}

/* Spaces the times evenly in log noise level, or in t if the process has no noise level. */
static und_array create_spaced_times(const und_setup *setup, size_t count)
{
    const und_process *process = setup->process;
    const und_grid_options scales = und_get_default_grid_options(
        &(und_dynamics){.data = setup->data, .process = process, .model = setup->model});
    const und_instant last = und_process_at(process, process->t_max);
    /* Two examples are about sqrt(2 total_variance) apart. */
    double total_variance = 0;
    for (size_t i = 0; i < setup->data->dim; i++)
        total_variance += setup->data->variance[i];
    const double max_level = fmin(und_noise_level(&last),
                                  scale_margin * fmax(sqrt(total_variance), scales.smallest_scale));
    const double min_level = fmin(scales.smallest_scale, max_level) / scale_margin;
    const double first_time = setup->model->smallest_scale > 0 ? 0 : process->t_small;

    double *times = und_take(setup->arena, count, sizeof *times);
    size_t distinct_count = 0;
    for (size_t i = 0; i < count; i++) {
        const double u = (double)i / (double)(count - 1);
        double t =
            und_has_noise_level(process)
                ? und_process_time_at_level(process, min_level * pow(max_level / min_level, u))
                : (1 - u) * first_time + u * process->t_max;
        if (und_is_chain(process) && last.alpha == 0)
            t = fmin(t, process->t_max - 1);
        if (!distinct_count || t > times[distinct_count - 1])
            times[distinct_count++] = t;
    }
    return make_time_array(times, distinct_count);
}

static bool check_model_time(const und_setup *setup, const und_model *model, const char *key,
                             const und_instant *at)
{
    if (at->t == 0 && model->smallest_scale == 0)
        return und_refuse(setup, "times",
                          "times contains t = 0, where the score of `%s` is infinite; use positive "
                          "times",
                          key);
    return at->alpha > 0 || !model->needs_signal ||
           und_refuse(setup, "times",
                      "times contains t = %g, where alpha = 0 and `%s` is undefined; use earlier "
                      "times",
                      at->t, key);
}

static bool resolve_times(und_evaluation *self)
{
    const und_setup *setup = self->setup;
    und_array *times = &self->times;
    if (times->rank > 1 || (!times->count && und_node_get(setup->node, "times")))
        return und_refuse(
            setup, "times",
            "times must be a flat list such as [0.5], but has rank %zu and %zu values", times->rank,
            times->count);
    if (times->count && times->rank == 1)
        return true;
    if (!times->count && self->start_data.t > 0) {
        *times = make_time_array(&self->start_data.t, 1);
        return true;
    }
    const double count = times->count ? times->values[0] : DEFAULT_TIME_COUNT;
    if (count < 2 || count > MAX_TIME_COUNT || count != round(count))
        return und_refuse(
            setup, "times",
            "times = %g must be a list such as [%g], or an integer count from 2 to %d", count,
            count, MAX_TIME_COUNT);
    *times = create_spaced_times(setup, (size_t)count);
    return true;
}

bool und_evaluation_plan_times(und_evaluation *self)
{
    const und_setup *setup = self->setup;
    const und_process *process = setup->process;
    if (!resolve_times(self))
        return false;
    und_instant *instants = und_take(setup->arena, self->times.count, sizeof *instants);
    self->instants = instants;
    for (size_t i = 0; i < self->times.count; i++) {
        const double t = self->times.values[i];
        if (t > process->t_max)
            return und_refuse(setup, "times",
                              "times contains t = %.12g, but the process ends at t_max = %.12g", t,
                              process->t_max);
        if (und_is_chain(process) && t != round(t))
            return und_refuse(setup, "times",
                              "times contains t = %g, but a chain's times must be integers", t);
        instants[i] = und_process_at(process, t);
        if (!check_model_time(setup, setup->model, "model", instants + i) ||
            (self->reference_spec &&
             !check_model_time(setup, &self->reference_model, "reference", instants + i)))
            return false;
    }
    return true;
}
