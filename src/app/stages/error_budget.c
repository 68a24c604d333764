/* `error_budget`: the same noise through all eight combinations of an exact or an actual prior,
 * score and solver, to show how much of a sampler's error each one causes. */
#include "app/sampler/defaults.h"
#include "app/sampler/exact_marginals.h"
#include "app/sampler/noise_scales.h"
#include "app/sampler/target.h"
#include "app/stages/optimal_grid/optimal_grid.h"
#include "app/stages/pilot/step_control.h"
#include "app/stages/sample_buffer.h"

#include <math.h>
#include <undiffuse/lattice.h>

enum { SOURCE_COUNT = 3, COMBINATION_COUNT = 1 << SOURCE_COUNT };
/* Each bit of a combination index selects the actual version of one error source. The highest bit
 * is the first output axis. */
enum { ACTUAL_PRIOR = 4, ACTUAL_SCORE = 2, ACTUAL_SOLVER = 1 };
/* The exact solver takes at least MIN_FINE_STEPS steps, and at least MIN_REFINEMENT per step of the
 * actual solver. */
enum { MIN_FINE_STEPS = 400, MIN_REFINEMENT = 4 };

static const char *const source_names[SOURCE_COUNT] = {"prior", "score", "solver"};

typedef struct combination_run {
    und_sampler sampler;
    und_ensemble ensemble;
} combination_run;

typedef struct error_budget {
    und_sampler_settings settings;
    und_sampler actual_sampler; /* as configured by the user */
    und_setup exact_setup;      /* its data is the distribution that "exact" refers to */
    combination_run runs[COMBINATION_COUNT];
    size_t sample_size;
    und_estimate_outputs mean, variance, distance, distance_floor, shapley_values;
} error_budget;

static bool step_combination(const void *instance, und_tile_context *tile_context, size_t index)
{
    const und_sampler *sampler = instance;
    und_tile *tile = &tile_context->tile;
    if (index == 0)
        und_sampler_begin(sampler, tile, tile_context->state);
    if (!und_sampler_step(sampler, tile, tile_context->state, index, tile_context->error))
        return false;
    if (index + 1 < sampler->grid.step_count)
        return true;
    und_data_to_own_units(sampler->dynamics.data, tile->width, tile_context->state,
                          tile_context->state);
    for (size_t i = 0; i < tile->dim; i++)
        und_moments_add(&tile_context->accumulators.moments[i],
                        tile_context->state + i * tile->width, tile->count);
    und_sample_record_tile(tile_context, 0, tile_context->state);
    return true;
}

/* The exact prior, the exact score and the target must describe one distribution. Under `size` that
 * is the population if its score can be computed, and otherwise the training set. */
static bool make_exact_model(error_budget *self, und_stage *stage, und_model *model)
{
    self->exact_setup = stage->setup;
    const und_setup *setup = &self->exact_setup;
    if (setup->data->population && !setup->data->mixture &&
        setup->data->dim > UND_LATTICE_MAX_DIM) {
        und_data *training_set = und_copy(setup->arena, setup->data, 1, sizeof *training_set);
        training_set->population = nullptr;
        training_set->draw = nullptr;
        training_set->log_density = nullptr;
        self->exact_setup.data = training_set;
    }
    const und_node *spec = und_choose_exact_model(setup);
    return und_make(setup, UND_MODEL, &spec, model) || und_node_locate(setup->node, setup->error);
}

static bool plan_combination_sampler(error_budget *self, und_stage *stage, unsigned actual_mask,
                                     const und_model *exact_model)
{
    und_sampler *sampler = &self->runs[actual_mask].sampler;
    und_sampler_settings settings = self->settings;
    und_setup setup = self->exact_setup;
    if (und_is_optimal_grid(settings.grid)) /* a dry run has no list of times yet */
        settings.grid = nullptr;
    if (!(actual_mask & ACTUAL_PRIOR))
        settings.prior = UND_EXACT_PRIOR;
    if (!(actual_mask & ACTUAL_SCORE))
        setup.model = exact_model;
    if (!(actual_mask & ACTUAL_SOLVER))
        settings.integrator = und_choose_integrator(
            &setup,
            (und_integrator_query){.purpose = UND_FOR_FINE_GRID,
                                   .stochasticity = self->actual_sampler.dynamics.stochasticity,
                                   .has_singular_endpoint =
                                       isinf(self->actual_sampler.grid.instants[0].g_squared)});
    return und_sampler_plan(sampler, &settings, &(und_sampler_request){.needs_model = true},
                            &setup) &&
           und_stage_choose_presampler_steps(stage, sampler, &self->settings);
}

static und_time_grid refine_actual_grid(const error_budget *self, size_t refinement,
                                        const und_setup *setup)
{
    const und_sampler *actual = &self->actual_sampler;
    return und_time_grid_refine(setup->process, &actual->grid, refinement,
                                und_get_default_grid_options(&actual->dynamics), setup->arena);
}

/* The exact solver must meet the tolerance with the exact prior and score. */
static bool plan_fine_grid(const error_budget *self, und_stage *stage, und_time_grid *fine_grid)
{
    const size_t step_count = self->actual_sampler.grid.step_count;
    const size_t refinement = und_larger(MIN_REFINEMENT, und_divide_up(MIN_FINE_STEPS, step_count));
    und_sampler reference = self->runs[0].sampler;
    reference.grid = refine_actual_grid(self, refinement, &stage->setup);
    size_t substep_count;
    if (!und_stage_choose_reference_substeps(stage, &reference, &self->settings, &substep_count))
        return false;
    *fine_grid = substep_count == 1
                     ? reference.grid
                     : refine_actual_grid(self, refinement * substep_count, &stage->setup);
    return true;
}

static void plan_combination_run(error_budget *self, und_stage *stage, unsigned actual_mask,
                                 const und_time_grid *fine_grid)
{
    und_sampler *sampler = &self->runs[actual_mask].sampler;
    /* A named grid depends on the model, but all runs must use the same grid. */
    sampler->grid = *fine_grid;
    if (actual_mask & ACTUAL_SOLVER)
        *sampler = und_sampler_coarsen(sampler,
                                       fine_grid->step_count / self->actual_sampler.grid.step_count,
                                       stage->setup.arena);

    und_ensemble *ensemble = &self->runs[actual_mask].ensemble;
    *ensemble = und_stage_create_ensemble(stage, sampler, sampler, step_combination);
    ensemble->moment_count = ensemble->dim;
    und_sample_add_output(ensemble, self->sample_size);
    und_stage_add_ensemble_cost(stage, ensemble);
}

static void declare_outputs(error_budget *self, und_stage *stage)
{
    static const char *const choices[] = {"exact", "actual"};
    for (size_t i = 0; i < SOURCE_COUNT; i++)
        und_add_axis(stage->outputs, (und_axis){.name = source_names[i],
                                                .long_name = source_names[i],
                                                .units = "1",
                                                .length = 2,
                                                .labels = choices});
    und_add_axis(stage->outputs, (und_axis){.name = "source",
                                            .long_name = "source of error",
                                            .units = "1",
                                            .length = SOURCE_COUNT,
                                            .labels = source_names});
    und_stage_add_dim_axis(stage);

    und_output output = {.name = "mean",
                         .units = UND_DATA_UNITS,
                         .long_name = "mean of the final states",
                         .axes = {"prior", "score", "solver", "dim"}};
    self->mean = und_add_estimate(stage->outputs, output, true);
    output.name = "variance";
    output.units = UND_DATA_UNITS "^2";
    output.long_name = "variance of the final states";
    self->variance = und_add_estimate(stage->outputs, output, true);
    self->distance =
        und_add_estimate(stage->outputs,
                         (und_output){.name = "distance",
                                      .units = UND_DATA_UNITS,
                                      .long_name = "sliced Wasserstein distance from the data",
                                      .axes = {"prior", "score", "solver"},
                                      .headline = true},
                         false);
    self->distance_floor =
        und_add_estimate(stage->outputs,
                         (und_output){.name = "distance_floor",
                                      .units = UND_DATA_UNITS,
                                      .long_name = "distance of an exact sample from the data",
                                      .headline = true},
                         false);
    self->shapley_values = und_add_estimate(
        stage->outputs,
        (und_output){.name = "share",
                     .units = UND_DATA_UNITS,
                     .long_name = "Shapley value of the source's contribution to the distance",
                     .axes = {"source"},
                     .headline = true},
        false);
}

static bool plan_error_budget(void *instance, und_stage *stage)
{
    error_budget *self = instance;
    const und_setup *setup = &stage->setup;
    const char *unsupported_key = self->settings.direction == UND_FORWARD ? "direction"
                                  : self->settings.start                  ? "start"
                                  : self->settings.guide                  ? "guide"
                                                                          : nullptr;
    if (unsupported_key)
        return und_refuse(setup, unsupported_key,
                          "%s is not supported by error_budget, which runs in reverse from the "
                          "prior to the data; remove `%s`",
                          self->settings.direction == UND_FORWARD ? "direction = forward"
                                                                  : unsupported_key,
                          unsupported_key);

    und_sampler *actual = &self->actual_sampler;
    und_model *exact_model = und_alloc(setup->arena, 1, sizeof *exact_model);
    if (!und_stage_plan_optimized_sampler(stage, actual, &self->settings,
                                          (und_sampler_request){.needs_model = true}) ||
        !make_exact_model(self, stage, exact_model))
        return false;
    const und_pilot_problem problem = und_create_final_state_problem(stage);
    if (!und_stage_choose_presampler_steps(stage, actual, &self->settings) ||
        !und_stage_choose_steps(stage, &problem, actual, &self->settings, nullptr))
        return false;

    for (unsigned run_index = 0; run_index < COMBINATION_COUNT; run_index++)
        if (!plan_combination_sampler(self, stage, run_index, exact_model))
            return false;
    und_time_grid fine_grid;
    if (!plan_fine_grid(self, stage, &fine_grid))
        return false;
    self->sample_size = und_sample_get_buffer_size(actual->particle_count, setup->data->dim);
    for (unsigned run_index = 0; run_index < COMBINATION_COUNT; run_index++)
        plan_combination_run(self, stage, run_index, &fine_grid);
    declare_outputs(self, stage);
    stage->synopsis = und_format(setup->arena, "eight variants of this run: %s",
                                 und_stage_describe_sampler(stage, actual, &self->settings));
    return true;
}

/* Computes the Shapley value: the distance that `source` adds, averaged over all orders in which
 * the sources can be switched from exact to actual. */
static und_estimate compute_shapley_value(const und_batch_statistic *distances, unsigned source)
{
    und_batch_statistic shapley_value = {};
    for (unsigned subset = 0; subset < COMBINATION_COUNT; subset++) {
        if (subset & source)
            continue;
        double weight = __builtin_popcount(subset) == 1 ? 1.0 / 6 : 1.0 / 3;
        const und_batch_statistic *with_source = &distances[subset | source];
        shapley_value.full_sample +=
            weight * (with_source->full_sample - distances[subset].full_sample);
        for (size_t i = 0; i < UND_BATCH_COUNT; i++)
            shapley_value.batches[i] +=
                weight * (with_source->batches[i] - distances[subset].batches[i]);
    }
    return und_batch_statistic_get_estimate(&shapley_value);
}

typedef struct floor_metric {
    und_sample reference;
    und_noise_key key;
} floor_metric;

static bool measure_distance(const void *instance, und_sample sample, und_estimate *out)
{
    const floor_metric *self = instance;
    const und_batch_statistic distance =
        und_compute_sliced_wasserstein(sample, self->reference, self->key);
    *out = und_batch_statistic_get_estimate(&distance);
    return true;
}

static bool write_distances(const error_budget *self, und_stage *stage,
                            const und_target_distribution *target)
{
    und_sample reference = und_target_draw_sample(target, self->sample_size, "reference");
    und_batch_statistic distances[COMBINATION_COUNT];
    und_estimate estimates[COMBINATION_COUNT];
    for (size_t i = 0; i < COMBINATION_COUNT; i++) {
        distances[i] = und_compute_sliced_wasserstein(
            und_sample_get_recorded(&self->runs[i].ensemble, 0), reference, stage->key);
        estimates[i] = und_batch_statistic_get_estimate(&distances[i]);
    }
    const floor_metric floor = {reference, stage->key};
    und_estimate floor_estimate;
    if (!und_metric_measure_mean_floor(
            &(und_metric){.self = (void *)&floor, .measure = measure_distance}, target,
            &floor_estimate))
        return false;
    und_estimate shapley_values[SOURCE_COUNT] = {compute_shapley_value(distances, ACTUAL_PRIOR),
                                                 compute_shapley_value(distances, ACTUAL_SCORE),
                                                 compute_shapley_value(distances, ACTUAL_SOLVER)};
    return und_stage_write_estimates(stage, self->distance, estimates, nullptr) &&
           und_stage_write_estimates(stage, self->distance_floor, &floor_estimate, nullptr) &&
           und_stage_write_estimates(stage, self->shapley_values, shapley_values, nullptr);
}

static bool run_error_budget(void *instance, und_stage *stage)
{
    error_budget *self = instance;
    const und_setup *setup = &self->exact_setup;
    const size_t dim = setup->data->dim;
    und_setup target_setup = *setup;
    target_setup.data = und_population(setup->data);
    /* If t_end > t_min, the target distribution is p_t at t_end. */
    const und_sampler *sampler = &self->runs[0].sampler;
    bool stops_early =
        self->settings.t_end > self->settings.t_min && und_has_gaussian_marginals(setup->process);
    const und_instant target_instant =
        stops_early ? und_sampler_get_target_instant(sampler, sampler->grid.step_count)
                    : und_process_at(setup->process, 0);
    const und_target_distribution target =
        und_target_create(setup, target_instant, stage->key, self->sample_size);

    und_moments *moments = und_take(setup->arena, COMBINATION_COUNT * dim, sizeof *moments);
    double *mean = und_take(setup->arena, COMBINATION_COUNT * dim, sizeof *mean);
    double *variance = und_take(setup->arena, COMBINATION_COUNT * dim, sizeof *variance);
    for (size_t run_index = 0; run_index < COMBINATION_COUNT; run_index++) {
        und_ensemble *ensemble = &self->runs[run_index].ensemble;
        if (!und_ensemble_run(ensemble, stage->execution_context, setup->arena, setup->error))
            return false;
        for (size_t i = 0; i < dim; i++) {
            moments[run_index * dim + i] = ensemble->totals.moments[i];
            mean[run_index * dim + i] = und_compute_exact_mean(&target_setup, &target.at, i);
            variance[run_index * dim + i] =
                und_compute_exact_variance(&target_setup, &target.at, i);
        }
    }
    return und_stage_write_moments(stage, self->mean, und_moments_get_mean, moments, mean) &&
           und_stage_write_moments(stage, self->variance, und_moments_get_variance, moments,
                                   variance) &&
           write_distances(self, stage, &target);
}

static const und_param error_budget_params[] = {
    {.key = "sampler",
     .type = UND_INCLUDE,
     .offset = offsetof(error_budget, settings),
     .table = und_sampler_params},
    {},
};

const und_stage_type und_error_budget_stage = {
    .name = "error_budget",
    .summary = "decompose a sampler's error into prior, score and solver contributions",
    .params = error_budget_params,
    .size = sizeof(error_budget),
    .support = {.state_spaces = UND_SET_OF(UND_REAL_STATE),
                .noise_types = UND_ANY_BROWNIAN_NOISE,
                .time_domains = UND_SET_OF(UND_CONTINUOUS_TIME)},
    .support_fix = "use a process such as `vp`",
    .plan = plan_error_budget,
    .run = run_error_budget,
};
