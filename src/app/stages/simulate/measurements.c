#include "app/stages/simulate/measurements.h"

#include "app/sampler/default_plugins.h"
#include "app/sampler/defaults.h"
#include "app/sampler/exact_marginals.h"

#include <math.h>
#include <string.h>

static bool uses_model(const und_measurements *self)
{
    return und_formula_set_uses_model(&self->observables) ||
           und_formula_set_uses_model(&self->integrals);
}

bool und_measurements_read(und_measurements *self, const und_measurement_settings *settings,
                           const und_sampler_settings *sampler_settings,
                           und_sampler_request *request, const und_setup *setup)
{
    if (!und_formula_set_read(&self->integrals, "integrals", settings->integrals, nullptr, setup) ||
        !und_formula_set_read(&self->observables, "observables", settings->observables,
                              &self->integrals, setup))
        return false;
    /* The default span and grid then avoid and resolve the score's singularities. */
    request->needs_model = (uses_model(self) || settings->thermodynamics) &&
                           und_is_linear_sde(setup->process) && !sampler_settings->integrator;
    request->observes_every_step =
        self->integrals.count || settings->stop || settings->thermodynamics;
    return true;
}

/* The functions that return a conflict give its description and the fix, or nullptr if none. */

static const char *find_path_conflict(const und_sampler *sampler)
{
    if (sampler->guide.candidates > 1)
        return "a guide that resamples its candidates, since the states are then not one path; "
               "use a `method` without candidates, such as dps, or remove the guide";
    return sampler->final_denoise ? "final_denoise = true; remove final_denoise" : nullptr;
}

static const char *find_stop_conflict(const und_measurement_settings *settings,
                                      const und_stage *stage, const und_sampler *sampler)
{
    if (settings->thermodynamics)
        return "record.thermodynamics; record it in a stage without `stop`";
    if (sampler->dynamics.tracks_density)
        return "record.log_density; record it in a stage without `stop`";
    if (und_node_get(stage->setup.node, "metrics"))
        return "metrics, since stopped particles have no target distribution; remove `metrics`";
    if (sampler->integrator.own_noise)
        return "an integrator that injects noise of its own; use heun";
    return find_path_conflict(sampler);
}

static const char *find_model_conflict(const und_model *model, const und_sampler *sampler,
                                       und_arena *arena)
{
    const und_process *process = sampler->dynamics.process;
    if (!model->evaluate || !und_has_real_state(process))
        return "a model without a score; use a model of real states that is not a reverse kernel";
    if (sampler->final_denoise)
        return find_path_conflict(sampler);
    const size_t ends[] = {0, sampler->grid.step_count};
    for (size_t i = 0; i < sizeof ends / sizeof *ends; i++) {
        const und_instant *at = &sampler->grid.instants[ends[i]];
        if ((at->t == 0 && model->smallest_scale == 0) || (at->alpha == 0 && model->needs_signal))
            return und_format(arena, "a model whose score is not finite at t = %g; change %s",
                              at->t, i ? "t_end" : "t_start");
    }
    return nullptr;
}

static const char *find_density_conflict(const und_sampler *sampler)
{
    const und_process *process = sampler->dynamics.process;
    if (und_is_chain(process) || !und_has_real_state(process))
        return "a chain or categorical states; use a continuous process such as vp";
    if (!und_process_has_noise(process))
        return "a process without noise; give it a diffusion or a temperature";
    if (sampler->guide.model)
        return "a guide, which changes the particles' density; remove the guide";
    if (sampler->start.explicit_states)
        return "`start`, since the particles' density is then unknown; give the initial "
               "distribution as `data`";
    return nullptr;
}

static bool refuse_conflict(const und_node *node, const char *key, const char *conflict,
                            const und_setup *setup)
{
    return !conflict ||
           und_node_refuse(node, setup->error, "%s cannot be combined with %s", key, conflict);
}

/* A nonlinear process has no closed-form model, so its exact model is the numerical one. */
static bool ensure_stage_model(und_stage *stage)
{
    if (stage->setup.model)
        return true;
    const char *type = und_node_type(stage->model_spec);
    if (und_is_nonlinear_sde(stage->setup.process) && type &&
        strcmp(type, UND_CLOSED_FORM_MODEL) == 0)
        stage->model_spec = und_choose_exact_model(&stage->setup);
    return und_stage_create_model(stage);
}

static bool create_model(und_measurements *self, und_stage *stage, und_sampler *sampler)
{
    if (!ensure_stage_model(stage))
        return false;
    self->model = stage->setup.model;
    sampler->width = sampler->width ? sampler->width : self->model->width;
    return true;
}

static bool plan_formula_set(und_measurements *self, const und_formula_set *set, und_stage *stage,
                             und_sampler *sampler)
{
    const und_setup *setup = &stage->setup;
    if (!und_formula_set_uses_model(set))
        return true;
    if (set->uses_denoised && !und_has_gaussian_marginals(setup->process))
        return und_node_refuse(set->node, setup->error,
                               "record.%s uses `denoised`, which only a linear process defines; "
                               "use `score`",
                               set->key);
    if (!create_model(self, stage, sampler))
        return false;
    if (set->uses_log_density && !self->model->has_log_density)
        return und_node_refuse(set->node, setup->error,
                               "record.%s uses log_density, which model %s does not provide; use "
                               "`model: exact`, or a `likelihood` stage",
                               set->key, und_node_type(stage->model_spec));
    return refuse_conflict(
        set->node, und_format(setup->arena, "record.%s, which evaluates the model,", set->key),
        find_model_conflict(self->model, sampler, setup->arena), setup);
}

/* Decides in a dry run, so that no expensive model is built in vain. */
static const char *find_default_model_conflict(const und_stage *stage, const und_sampler *sampler)
{
    und_stage trial = *stage;
    und_error error = {};
    trial.setup.error = &error;
    trial.setup.rehearsal = true;
    if (!ensure_stage_model(&trial))
        return und_format(stage->setup.arena, "a model that cannot be created (%s)", error.message);
    return find_model_conflict(trial.setup.model, sampler, stage->setup.arena);
}

static void plan_free_energy(und_measurements *self, const und_stage *stage, und_sampler *sampler)
{
    const und_data *start_data = sampler->start.explicit_states;
    und_error ignored = {};
    und_setup setup = stage->setup;
    setup.error = &ignored;
    setup.data = start_data ? start_data : setup.data;
    const bool is_noised = !start_data && sampler->grid.instants->t > 0;
    bool has_spread = is_noised;
    for (size_t i = 0; i < setup.data->dim; i++)
        has_spread |= setup.data->variance[i] > 0;
    self->has_free_energy = setup.process->temperature > 0 && has_spread;
    und_log_density_function *density = und_alloc(setup.arena, 1, sizeof *density);
    if (!self->has_free_energy)
        return;
    if (is_noised && self->has_entropy && self->model->has_log_density)
        *density =
            (und_log_density_function){.model = *self->model, .at = sampler->grid.instants[0]};
    else if (is_noised || setup.data->count || setup.data->scale ||
             !und_log_density_init_data(&setup, density))
        return;
    self->initial_density = density;
    sampler->width = sampler->width ? sampler->width : density->model.width;
}

static bool plan_thermodynamics(und_measurements *self, und_stage *stage, und_sampler *sampler)
{
    const und_setup *setup = &stage->setup;
    const und_dynamics *dynamics = &sampler->dynamics;
    const bool is_unmodified =
        !dynamics->reverse && !sampler->guide.model && !sampler->integrator.own_noise &&
        dynamics->rotation == 0 &&
        (dynamics->stochasticity == 1 || !und_process_has_noise(setup->process));
    self->has_work = setup->process->potential && is_unmodified;
    const char *conflict = find_density_conflict(sampler);
    if (!conflict && self->has_work)
        conflict = find_default_model_conflict(stage, sampler);
    if (!conflict) {
        if (!create_model(self, stage, sampler))
            return false;
        conflict = find_model_conflict(self->model, sampler, setup->arena);
    }
    self->has_entropy = !conflict;
    self->entropy_conflict = conflict;
    if (self->has_work)
        plan_free_energy(self, stage, sampler);
    const und_node *node = und_node_get(und_node_get(setup->node, "record"), "thermodynamics");
    return self->has_work || refuse_conflict(node, "record.thermodynamics", conflict, setup);
}

bool und_measurements_plan(und_measurements *self, const und_measurement_settings *settings,
                           und_stage *stage, und_sampler *sampler)
{
    const und_setup *setup = &stage->setup;
    if (settings->stop) {
        sampler->stop = und_stop_condition_read(settings->stop, setup);
        if (!sampler->stop || !refuse_conflict(settings->stop, "stop",
                                               find_stop_conflict(settings, stage, sampler), setup))
            return false;
    }
    return (!self->integrals.count || refuse_conflict(settings->integrals, "record.integrals",
                                                      find_path_conflict(sampler), setup)) &&
           plan_formula_set(self, &self->integrals, stage, sampler) &&
           plan_formula_set(self, &self->observables, stage, sampler) &&
           (!settings->thermodynamics || plan_thermodynamics(self, stage, sampler));
}

void und_measurements_evaluate_model(const und_measurements *self, const und_tile *tile,
                                     const und_instant *at, und_prediction prediction,
                                     und_query query)
{
    und_tile unlabeled = *tile;
    unlabeled.label = und_take(tile->scratch, tile->width, sizeof *unlabeled.label);
    for (size_t lane = 0; lane < tile->width; lane++)
        unlabeled.label[lane] = UND_NO_LABEL;
    und_model_blend(self->model, &unlabeled, at, und_blend_of(prediction, at), query);
}

double und_compute_log_unit_volume(const und_data *data)
{
    double log_volume = 0;
    for (size_t i = 0; data->scale && i < data->dim; i++)
        log_volume += log(und_data_get_unit_scale(data, i));
    return log_volume;
}
