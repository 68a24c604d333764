/* Resolves a run's start and end times, and builds the time grid between them. */
#include "app/sampler/plan.h"

#include "app/sampler/break_points.h"
#include "app/sampler/noise_scales.h"

#include <math.h>
#include <undiffuse/categorical.h>

enum { DEFAULT_STEP_COUNT = 200 };

typedef struct grid_spec {
    int spacing;
    und_array required_times;
} grid_spec;

static const und_param grid_params[] = {
    {.key = "type",
     .type = UND_CHOICE,
     .offset = offsetof(grid_spec, spacing),
     .required = true,
     .choices = und_spacing_names,
     .help = "how the times are spaced"},
    {.key = "through",
     .type = UND_REALS,
     .offset = offsetof(grid_spec, required_times),
     .help = "times that the grid must contain"},
    {},
};

static const und_param time_list_params[] = {
    {.key = "grid", .type = UND_REALS, .bounds = UND_NON_NEGATIVE, .help = "the times"},
    {},
};

/* A chain's last reverse step ends at t = 0 without evaluating the model there. */
static bool is_singular_at_zero(const und_dynamics *dynamics)
{
    return dynamics->model && dynamics->model->smallest_scale == 0 &&
           !und_is_jump_process(dynamics->process) &&
           !(und_is_chain(dynamics->process) && dynamics->reverse);
}

static double get_default_t_min(const und_dynamics *dynamics)
{
    const und_process *process = dynamics->process;
    if (!is_singular_at_zero(dynamics))
        return 0;
    if (!und_has_noise_level(process))
        return process->t_small;
    return fmin(process->t_small,
                und_process_time_at_level(process, und_compute_negligible_noise_level(dynamics)));
}

static double get_default_t_max(const und_dynamics *dynamics)
{
    const und_process *process = dynamics->process;
    if (!dynamics->model || !dynamics->model->needs_signal ||
        und_process_at(process, process->t_max).alpha > 0)
        return process->t_max;
    double max_noise_level = und_compute_dominant_noise_level(dynamics->data);
    return und_is_chain(process) ? process->t_max - 1
                                 : und_process_time_at_level(process, max_noise_level);
}

/* A time that exceeds t_max by a rounding error, as a sum of steps may, is t_max. */
static double snap_to_end(const und_process *process, double t)
{
    constexpr double rounding_tolerance = 1e-9;
    return t > process->t_max && t <= process->t_max * (1 + rounding_tolerance) ? process->t_max
                                                                                : t;
}

static bool check_time(const und_setup *setup, const char *key, double t)
{
    const und_process *process = setup->process;
    t = snap_to_end(process, t);
    if (t > process->t_max)
        return und_refuse(setup, key,
                          "%s has the time %.12g, but the process ends at t_max = %.12g", key, t,
                          process->t_max);
    return !und_is_chain(process) || isnan(t) || t == round(t) ||
           und_refuse(setup, key, "%s has the time %g, but a chain's times must be integers", key,
                      t);
}

static bool check_span(const und_sampler_builder *builder)
{
    const und_sampler_settings *settings = builder->settings;
    const und_dynamics *dynamics = &builder->sampler->dynamics;
    const und_integrator *integrator = &builder->sampler->integrator;
    const und_setup *setup = builder->setup;
    const bool reverse = dynamics->reverse;
    const char *low_key = reverse ? "t_end" : "t_start";
    const char *high_key = reverse ? "t_start" : "t_end";
    double low = reverse ? settings->t_end : settings->t_start;
    double high = reverse ? settings->t_start : settings->t_end;
    if (low >= high)
        return und_refuse(
            setup, "t_end",
            "a %s run cannot go from t = %g to t = %g; change direction, t_start or t_end",
            reverse ? "reverse" : "forward", settings->t_start, settings->t_end);
    if (low < settings->t_min)
        return und_refuse(setup, low_key, "%s (%g) is below t_min (%g); remove t_min", low_key, low,
                          settings->t_min);
    if (low == 0 && is_singular_at_zero(dynamics) && !(reverse && integrator->stays_off_end))
        return und_refuse(setup, "t_min",
                          "this model's score is infinite at t = 0, where %s would evaluate it; "
                          "use times of at least %g",
                          und_node_type(settings->integrator), get_default_t_min(dynamics));

    und_instant latest = und_process_at(setup->process, high);
    if (latest.alpha == 0 && dynamics->model && dynamics->model->needs_signal &&
        (reverse || !integrator->stays_off_end))
        return und_refuse(
            setup, high_key,
            "this model is undefined at t = %g, where alpha = 0; use times of at most %g", high,
            get_default_t_max(dynamics));
    return !isinf(latest.g_squared) || dynamics->stochasticity == 0 || integrator->exponential ||
           und_refuse(setup, "integrator",
                      "the diffusion is infinite at t = %g, so %s cannot solve this SDE; use "
                      "%s`dynamics: ode` or a smaller %s",
                      high, und_node_type(settings->integrator),
                      dynamics->rotation == 0 ? "an exponential integrator such as dpmpp, " : "",
                      high_key);
}

/* `earliest` and `latest` are the endpoints to use if the settings specify none, or NAN. */
static bool resolve_span(const und_sampler_builder *builder, double earliest, double latest)
{
    und_sampler_settings *settings = builder->settings;
    const und_dynamics *dynamics = &builder->sampler->dynamics;
    double *low = dynamics->reverse ? &settings->t_end : &settings->t_start;
    double *high = dynamics->reverse ? &settings->t_start : &settings->t_end;
    if (!check_time(builder->setup, "t_min", settings->t_min) ||
        !check_time(builder->setup, "t_start", settings->t_start) ||
        !check_time(builder->setup, "t_end", settings->t_end))
        return false;
    *high = snap_to_end(dynamics->process, *high);
    if (isnan(*low))
        *low = isnan(earliest) ? settings->t_min : earliest;
    if (isnan(*low))
        *low = get_default_t_min(dynamics);
    if (isnan(*high))
        *high = isnan(latest) ? get_default_t_max(dynamics) : latest;
    if (isnan(settings->t_min))
        settings->t_min = fmin(*low, get_default_t_min(dynamics));
    return check_span(builder);
}

static bool read_time_list(const und_sampler_builder *builder, und_array *times)
{
    const und_setup *setup = builder->setup;
    const und_node *wrapper_map =
        und_node_with(setup->arena, nullptr, "grid", builder->settings->grid);
    if (!und_params_read(time_list_params, wrapper_map, "the stage", times, setup->arena,
                         setup->error))
        return false;
    if (times->rank != 1 || times->count < 2)
        return und_refuse(
            setup, "grid",
            "grid must be a flat list of at least two times, but has rank %zu and %zu values",
            times->rank, times->count);
    double *t = und_copy(setup->arena, times->values, times->count, sizeof *t);
    times->values = t;
    for (size_t i = 0; i < times->count; i++) {
        t[i] = snap_to_end(setup->process, t[i]);
        if (!check_time(setup, "grid", t[i]))
            return false;
        if (i > 0 && (t[i] == t[i - 1] || (t[i] > t[i - 1]) != (t[1] > t[0])))
            return und_refuse(
                setup, "grid",
                "grid must be strictly increasing or strictly decreasing, but %g follows %g", t[i],
                t[i - 1]);
    }
    return true;
}

static bool build_listed_grid(const und_sampler_builder *builder)
{
    und_sampler_settings *settings = builder->settings;
    const und_setup *setup = builder->setup;
    und_array times;
    if (!read_time_list(builder, &times))
        return false;
    double first_time = times.values[0];
    double last_time = times.values[times.count - 1];
    if (!resolve_span(builder, fmin(first_time, last_time), fmax(first_time, last_time)))
        return false;

    und_time_grid full_grid = und_time_grid_create_from_list(
        setup->process, times.values, times.count, setup->reverse, setup->arena);
    size_t first_index;
    size_t last_index;
    if (!und_time_grid_find_time(&full_grid, settings->t_start, &first_index) ||
        !und_time_grid_find_time(&full_grid, settings->t_end, &last_index) ||
        first_index == last_index)
        return und_refuse(setup, "grid",
                          "grid must contain both t_start = %g and t_end = %g; add them to it",
                          settings->t_start, settings->t_end);
    if (settings->steps != UND_UNSET && settings->steps != last_index - first_index)
        return und_refuse(setup, "steps", "the listed grid has %zu steps, not %zu; remove `steps`",
                          last_index - first_index, settings->steps);
    settings->steps = last_index - first_index;
    builder->sampler->grid = (und_time_grid){.step_count = last_index - first_index,
                                             .instants = full_grid.instants + first_index};
    return true;
}

/* Whether the noised width of a feature of size `scale` changes by less than 10% between t and
 * other_t. */
static bool is_scale_resolved(const und_process *process, double scale, double t, double other_t)
{
    const double max_growth = 1.1;
    und_instant instant = und_process_at(process, t);
    und_instant other_instant = und_process_at(process, other_t);
    double growth = hypot(other_instant.alpha * scale, other_instant.sigma) /
                    hypot(instant.alpha * scale, instant.sigma);
    return growth < max_growth && growth > 1 / max_growth;
}

/* A forward run uses uniform steps, unless it uses a score and the first step would not resolve the
 * smallest scale, or the last step the largest. */
static und_spacing choose_default_spacing(const und_sampler_builder *builder,
                                          const und_grid_options *options)
{
    const und_dynamics *dynamics = &builder->sampler->dynamics;
    const und_process *process = dynamics->process;
    if (!dynamics->model || und_is_chain(process) || und_is_categorical(process) ||
        builder->sampler->integrator.adaptive)
        return UND_UNIFORM;
    if (!und_has_noise_level(process))
        return UND_QUADRATIC;
    if (dynamics->reverse)
        return UND_LOG_SNR;
    double h = (options->t_end - options->t_start) / fmax(options->steps, DEFAULT_STEP_COUNT);
    bool is_resolved =
        is_scale_resolved(process, dynamics->model->smallest_scale, options->t_start,
                          options->t_start + h) &&
        is_scale_resolved(process, options->largest_scale, options->t_end - h, options->t_end);
    bool is_singular =
        dynamics->stochasticity > 0 && isinf(und_process_at(process, options->t_end).g_squared);
    return is_resolved && !is_singular ? UND_UNIFORM : UND_LOG_SNR;
}

static bool resolve_step_count(const und_sampler_builder *builder)
{
    und_sampler_settings *settings = builder->settings;
    const und_process *process = builder->setup->process;
    size_t span = (size_t)fabs(settings->t_end - settings->t_start);
    if (settings->steps == UND_UNSET)
        settings->steps =
            und_is_chain(process)                                                             ? span
            : builder->sampler->integrator.adaptive && !builder->request->observes_every_step ? 1
            : process->default_steps ? process->default_steps
                                     : DEFAULT_STEP_COUNT;
    if (und_is_chain(process) && settings->steps > span)
        return und_refuse(builder->setup, "steps",
                          "steps = %zu exceeds the chain's %zu steps between t_start and t_end",
                          settings->steps, span);
    return und_check_memory((double)settings->steps * (sizeof(und_instant) + sizeof(double)),
                            "the time grid", builder->setup->error);
}

und_array und_make_uniform_times(const und_sampler_settings *settings, size_t count,
                                 const und_setup *setup)
{
    double *times = und_take(setup->arena, count, sizeof *times);
    double low = fmin(settings->t_start, settings->t_end);
    double high = fmax(settings->t_start, settings->t_end);
    for (size_t i = 0; i < count; i++) {
        times[i] = i + 1 < count ? low + (high - low) * i / (count - 1) : high;
        if (und_is_chain(setup->process))
            times[i] = round(times[i]);
    }
    return (und_array){.values = times, .count = count, .rank = 1, .shape = {count}};
}

static bool resolve_grid_spec(const und_sampler_builder *builder, const und_grid_options *options,
                              grid_spec *spec)
{
    const und_setup *setup = builder->setup;
    const und_node *node = builder->settings->grid;
    if (!node) {
        const und_sampler_request *request = builder->request;
        spec->spacing = choose_default_spacing(builder, options);
        spec->required_times =
            request->uniform_time_count
                ? und_make_uniform_times(builder->settings, request->uniform_time_count, setup)
                : request->required_times;
        return true;
    }
    if (node->kind == UND_SCALAR)
        node = und_node_with(setup->arena, nullptr, "type", node);
    if (!und_params_read(grid_params, node, "grid", spec, setup->arena, setup->error))
        return false;
    return und_has_noise_level(setup->process) || spec->spacing == UND_UNIFORM ||
           spec->spacing == UND_QUADRATIC ||
           und_refuse(setup, "grid",
                      "grid = %s needs a noise level, which a nonlinear process does not define; "
                      "use uniform or quadratic",
                      und_spacing_names[spec->spacing]);
}

static bool build_spaced_grid(const und_sampler_builder *builder)
{
    const und_setup *setup = builder->setup;
    if (!resolve_span(builder, NAN, NAN) || !resolve_step_count(builder))
        return false;
    und_grid_options options = und_get_default_grid_options(&builder->sampler->dynamics);
    options.steps = builder->settings->steps;
    options.t_start = builder->settings->t_start;
    options.t_end = builder->settings->t_end;
    grid_spec spec;
    if (!resolve_grid_spec(builder, &options, &spec))
        return false;
    for (size_t i = 0; i < spec.required_times.count; i++)
        if (!check_time(setup, builder->settings->grid ? "grid" : "record",
                        spec.required_times.values[i]))
            return false;

    options.spacing = spec.spacing;
    und_time_grid *grid = &builder->sampler->grid;
    *grid = und_time_grid_create_spaced(setup->process, &options, setup->arena);
    if (spec.required_times.count) {
        *grid = und_time_grid_insert_times(setup->process, *grid, spec.required_times.values,
                                           spec.required_times.count, setup->arena);
        builder->settings->grid = und_params_write(grid_params, &spec, setup->arena);
    } else {
        builder->settings->grid = und_node_text(setup->arena, und_spacing_names[spec.spacing]);
    }
    return true;
}

static bool check_kernel_step_count(const und_sampler_builder *builder)
{
    const und_sampler_settings *settings = builder->settings;
    const und_model *model = builder->sampler->dynamics.model;
    size_t span = (size_t)fabs(settings->t_end - settings->t_start);
    return !model || model->evaluate || !model->kernel ||
           builder->sampler->grid.step_count == span ||
           und_refuse(builder->setup, "steps",
                      "this model is a reverse kernel, which must take all %zu steps, but the grid "
                      "has %zu; remove `steps` and `grid`, or reduce the process's steps",
                      span, builder->sampler->grid.step_count);
}

bool und_sampler_plan_grid(const und_sampler_builder *builder, const und_data *start_data)
{
    und_sampler_settings *settings = builder->settings;
    if (start_data && start_data->simulated && isnan(settings->t_start)) {
        /* A forward run from samples that ended at t = 0 starts at the first time where the model
         * is defined. */
        bool uses_default_start = !builder->setup->reverse && start_data->t == 0;
        settings->t_start = uses_default_start ? NAN : start_data->t;
    }
    bool is_listed = settings->grid && settings->grid->kind == UND_LIST;
    if (!(is_listed ? build_listed_grid(builder) : build_spaced_grid(builder)))
        return false;
    und_sampler *sampler = builder->sampler;
    if (!is_listed || sampler->integrator.adaptive)
        sampler->grid = und_time_grid_insert_break_points(
            builder->setup->process, sampler->grid, &sampler->integrator, builder->setup->arena);
    return check_kernel_step_count(builder);
}
