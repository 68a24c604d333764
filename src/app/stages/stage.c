/* Creates a stage's model, sampler and ensemble. */
#include "app/stages/stage.h"
#include "app/stages/data_description.h"

#include <undiffuse/nn.h>
#include <undiffuse/pretrained.h>

bool und_stage_call_plan(und_stage *stage)
{
    const und_stage_type *type = stage->type;
    if (!und_check_process_support(&stage->setup, type->support,
                                   und_format(stage->setup.arena, "do = %s", type->name),
                                   type->support_fix ? type->support_fix : "use another process"))
        return false;
    bool succeeded = type->plan(stage->self, stage);
    und_add_data_attributes(stage->outputs, stage->setup.data);
    stage->memory_bytes += (double)stage->setup.data->peak_bytes;
    return und_check_callback_error(stage->setup.error) && succeeded;
}

bool und_stage_call_run(und_stage *stage)
{
    bool succeeded = stage->type->run(stage->self, stage);
    return und_check_callback_error(stage->setup.error) && succeeded;
}

bool und_stage_create_model(und_stage *stage)
{
    und_model *model = und_alloc(stage->setup.arena, 1, sizeof *model);
    if (!und_make(&stage->setup, UND_MODEL, &stage->model_spec, model))
        return false;
    stage->setup.model = model;
    return !model->untrained || stage->type->is_training ||
           und_node_refuse(stage->model_spec, stage->setup.error,
                           "model '%s' is an untrained network; train it in an earlier stage, and "
                           "use `model: {type: trained, stage: NAME}` here",
                           und_node_type(stage->model_spec));
}

static bool make_model(void *stage)
{
    return und_stage_create_model(stage);
}

static bool choose_candidates(und_stage *stage, und_sampler *sampler,
                              und_sampler_settings *settings)
{
    if (!sampler->guide.needs_pilot || stage->setup.rehearsal)
        return true;
    und_smc_choice *choice = &stage->pilot_record->smc;
    if (!choice->candidate_count &&
        !und_smc_run_pilot(sampler, &stage->setup, stage->key,
                           und_stage_estimate_evaluation_work(stage), choice))
        return false;
    und_smc_apply_choice(*choice, sampler, settings, stage->setup.arena);
    return true;
}

bool und_stage_plan_sampler(und_stage *stage, und_sampler *sampler, und_sampler_settings *settings,
                            und_sampler_request request)
{
    request.make_model = make_model;
    request.stage = stage;
    return und_sampler_plan(sampler, settings, &request, &stage->setup) &&
           choose_candidates(stage, sampler, settings);
}

double und_stage_estimate_evaluation_work(const und_stage *stage)
{
    /* A convolution applies each weight at every pixel; for a dense network this overestimates. */
    constexpr double work_per_weight = 0.01;
    const und_network *network = stage->setup.model ? stage->setup.model->network : nullptr;
    return (double)stage->setup.data->dim *
           (1 + (network ? work_per_weight * (double)network->weight_count : 0));
}

void und_stage_add_ensemble_cost(und_stage *stage, const und_ensemble *ensemble)
{
    stage->memory_bytes += und_ensemble_estimate_bytes(ensemble);
    stage->work += (double)ensemble->particle_count * (double)ensemble->step_count *
                   und_stage_estimate_evaluation_work(stage);
}

double und_stage_estimate_pass_bytes(const und_stage *stage, bool is_differentiable)
{
    const und_network *network = stage->setup.model ? stage->setup.model->network : nullptr;
    if (!network)
        return 0;
    const size_t row_count = network->shared_rows + (is_differentiable ? network->saved_rows : 0);
    const size_t width = stage->type->is_training ? und_network_get_pass_width(network)
                                                  : und_network_get_evaluation_width(network);
    /* A categorical network also returns its probabilities for the whole tile. */
    return ((double)row_count * width +
            (double)network->input_symbol_count * network->dim * network->width) *
           sizeof(float);
}

und_ensemble und_stage_create_ensemble(const und_stage *stage, const und_sampler *sampler,
                                       const void *self,
                                       bool (*step)(const void *self,
                                                    und_tile_context *tile_context, size_t index))
{
    return (und_ensemble){
        .self = self,
        .run_step = step,
        .particle_count = sampler->particle_count,
        .dim = sampler->dynamics.data->dim,
        .step_count = sampler->grid.step_count,
        .width = sampler->width,
        .key = stage->key,
        .state_row_count = sampler->state_rows,
        .scratch_bytes = und_stage_estimate_pass_bytes(stage, sampler->guide.candidates ||
                                                                  sampler->guide.is_approximate ||
                                                                  sampler->dynamics.tracks_density),
    };
}

const char *und_stage_describe_model(const und_stage *stage)
{
    return stage->setup.model
               ? und_format(stage->setup.arena, ", model %s", und_node_type(stage->model_spec))
               : "";
}

static const char *describe_guide(const und_stage *stage, const und_guide *guide)
{
    if (!guide->model)
        return "";
    return und_format(
        stage->setup.arena, ", method %s%s%s", und_guidance_method_names[guide->method],
        guide->is_approximate ? " (approximate)" : "",
        guide->candidates
            ? und_format(stage->setup.arena, ", candidates %zu%s", guide->candidates,
                         guide->needs_pilot && stage->setup.rehearsal ? " or more" : "")
            : "");
}

const char *und_stage_describe_sampler(const und_stage *stage, const und_sampler *sampler,
                                       const und_sampler_settings *settings)
{
    const char *dynamics = und_is_chain(stage->setup.process)         ? "chain"
                           : und_is_categorical(stage->setup.process) ? "jump process"
                           : settings->dynamics == UND_ODE            ? "ODE"
                                                                      : "SDE";
    static const char *const origins[] = {[UND_STEPS_AS_PLANNED] = "",
                                          [UND_STEPS_BEFORE_PILOT] = " or more",
                                          [UND_STEPS_FROM_PILOT] = " (automatic)"};
    return und_format(
        stage->setup.arena, "%s %s from t = %g to %g by %s%s; steps %zu%s, particles %zu%s",
        settings->direction == UND_REVERSE ? "reverse" : "forward", dynamics, settings->t_start,
        settings->t_end, und_node_type(settings->integrator), und_stage_describe_model(stage),
        sampler->grid.step_count, origins[sampler->step_origin], sampler->particle_count,
        describe_guide(stage, &sampler->guide));
}
