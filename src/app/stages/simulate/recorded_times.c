#include "app/stages/simulate/recorded_times.h"

#include <math.h>

static const und_node *get_times_node(const und_setup *setup)
{
    return und_node_get(und_node_get(setup->node, "record"), "times");
}

bool und_recorded_times_request(const und_record_settings *settings, und_sampler_request *request,
                                const und_setup *setup)
{
    const und_array *times = &settings->times;
    if (times->rank == 1 || !times->count) {
        request->required_times = *times;
        return true;
    }
    double count = times->values[0];
    if (times->rank > 1 || count < 2 || count > UND_MAX_STEPS || count != round(count))
        return und_node_refuse(get_times_node(setup), setup->error,
                               "record.times must be a flat list such as [%g], or an integer count "
                               "from 2 to %d; got %s",
                               count, UND_MAX_STEPS,
                               times->rank > 1 ? "a nested list"
                                               : und_format(setup->arena, "%g", count));
    request->uniform_time_count = (size_t)count;
    return true;
}

static bool mark_listed_times(und_array times, const und_time_grid *grid, const und_setup *setup,
                              size_t *marks)
{
    const und_instant *at = grid->instants;
    for (size_t i = 0; i < times.count; i++) {
        const double t = times.values[i];
        size_t index;
        if (und_time_grid_find_time(grid, t, &index)) {
            marks[index] = 0;
            continue;
        }
        if ((t - at[0].t) * (t - at[grid->step_count].t) > 0)
            return und_node_refuse(get_times_node(setup), setup->error,
                                   "record.times contains t = %g, outside the run from %g to %g; "
                                   "remove it, or change t_start, t_end or t_min",
                                   t, at[0].t, at[grid->step_count].t);
        index = und_time_grid_find_step(grid, t);
        return und_node_refuse(
            get_times_node(setup), setup->error,
            "record.times contains t = %g, which is not on the grid, whose nearest times are %.12g "
            "and %.12g; record one of those, change `steps` or remove `grid`",
            t, at[index].t, at[index + 1].t);
    }
    return true;
}

/* Sets marks[index] to 0 at each recorded time. */
static bool mark_recorded_times(const und_recorder_context *context,
                                const und_sampler_settings *settings, size_t *marks)
{
    const und_setup *setup = &context->stage->setup;
    const und_time_grid *grid = &context->sampler->grid;
    und_array times = context->settings->times;
    if (times.rank == 1 && times.count)
        return mark_listed_times(times, grid, setup, marks);

    size_t count = times.count ? (size_t)times.values[0] : 2;
    if (times.count && !und_node_get(setup->node, "grid"))
        return mark_listed_times(und_make_uniform_times(settings, count, setup), grid, setup,
                                 marks);
    /* An explicit grid must not change, so a count selects evenly spaced grid indices. */
    for (size_t i = 0; i < count; i++)
        marks[(size_t)round((double)i * grid->step_count / (count - 1))] = 0;
    return true;
}

static void declare_outputs(und_recorded_times *recorded_times, const und_recorder_context *context,
                            const double *times)
{
    und_stage *stage = context->stage;
    const und_sampler *sampler = context->sampler;
    und_add_axis(stage->outputs, (und_axis){.name = "time",
                                            .units = UND_TIME_UNITS,
                                            .long_name = "forward time",
                                            .length = context->time_count,
                                            .values = times});
    und_stage_add_index_axis(stage, "step", sampler->grid.step_count + 1,
                             "number of completed steps");
    recorded_times->step_time =
        und_add_output(stage->outputs, (und_output){.name = "step_time",
                                                    .units = UND_TIME_UNITS,
                                                    .long_name = "forward time",
                                                    .axes = {"step"}});
    und_add_attribute(stage->outputs, "final_denoise", sampler->final_denoise ? "true" : "false");
    if (!und_has_noise_level(sampler->dynamics.process))
        return;
    recorded_times->alpha = und_add_output(
        stage->outputs,
        (und_output){.name = "alpha", .long_name = "signal scale", .axes = {"time"}});
    recorded_times->sigma =
        und_add_output(stage->outputs, (und_output){.name = "sigma",
                                                    .long_name = "noise scale, in normalized units",
                                                    .axes = {"time"}});
}

bool und_recorded_times_plan(und_recorded_times *recorded_times, und_recorder_context *context,
                             const und_sampler_settings *settings)
{
    und_arena *arena = context->stage->setup.arena;
    const und_time_grid *grid = &context->sampler->grid;
    recorded_times->time_indices = und_take(arena, grid->step_count + 1, sizeof(size_t));
    for (size_t index = 0; index <= grid->step_count; index++)
        recorded_times->time_indices[index] = UND_UNSET;
    if (!mark_recorded_times(context, settings, recorded_times->time_indices))
        return false;

    size_t *grid_index = und_take(arena, grid->step_count + 1, sizeof *grid_index);
    double *times = und_take(arena, grid->step_count + 1, sizeof *times);
    size_t count = 0;
    for (size_t index = 0; index <= grid->step_count; index++)
        if (recorded_times->time_indices[index] != UND_UNSET) {
            grid_index[count] = index;
            times[count] = grid->instants[index].t;
            recorded_times->time_indices[index] = count++;
        }
    context->time_count = count;
    context->grid_index = grid_index;
    und_recorder_plan_targets(context);
    context->settings->times =
        (und_array){.values = times, .count = count, .rank = 1, .shape = {count}};
    declare_outputs(recorded_times, context, times);
    return true;
}

bool und_recorded_times_write(const und_recorded_times *recorded_times,
                              const und_recorder_context *context)
{
    const und_setup *setup = &context->stage->setup;
    const und_time_grid *grid = &context->sampler->grid;
    double *values = und_take(setup->arena, grid->step_count + 1, sizeof *values);
    for (size_t index = 0; index <= grid->step_count; index++)
        values[index] = grid->instants[index].t;
    if (!und_output_write(recorded_times->step_time, values, setup->error))
        return false;
    if (!recorded_times->alpha)
        return true;

    double *sigma = und_take(setup->arena, context->time_count, sizeof *sigma);
    for (size_t time_index = 0; time_index < context->time_count; time_index++) {
        values[time_index] = grid->instants[context->grid_index[time_index]].alpha;
        sigma[time_index] = grid->instants[context->grid_index[time_index]].sigma;
    }
    return und_output_write(recorded_times->alpha, values, setup->error) &&
           und_output_write(recorded_times->sigma, sigma, setup->error);
}
