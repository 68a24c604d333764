#include "app/stages/train/objective_setup.h"

#include "app/results/dataset_writer.h"

#include "app/plugin_host/validate.h"
#include "app/sampler/default_plugins.h"
#include "app/yaml/yaml.h"

static const struct {
    const char *description, *default_objective;
} output_kinds[UND_OUTPUT_KIND_COUNT] = {
    [UND_DENOISER_OUTPUT] = {"a denoiser (velocity, noise, clean or score)",
                             UND_DENOISER_OBJECTIVE},
    [UND_KERNEL_OUTPUT] = {"a reverse kernel (kernel, gated, paper, released, bits or rates)",
                           UND_KERNEL_OBJECTIVE},
    [UND_LOGITS_OUTPUT] = {"the logits of symbols", UND_KERNEL_OBJECTIVE},
};

static bool create_network(und_setup *setup, const und_node **spec)
{
    und_model *model = und_alloc(setup->arena, 1, sizeof *model);
    if (!und_make(setup, UND_MODEL, spec, model))
        return false;
    setup->model = model;
    return model->network ||
           und_refuse(setup, "model", "model '%s' has no trainable weights; use `model: mlp`",
                      und_node_type(*spec));
}

static bool has_type(const und_node *spec)
{
    return spec && !und_node_is_empty(spec) &&
           (spec->kind != UND_MAP || und_node_get(spec, "type"));
}

static bool create_default_objective(const und_setup *setup, const und_node **spec,
                                     und_objective *objective)
{
    const und_output_kind kind = und_network_get_output_kind(setup->model->network);
    const und_node *type = und_node_text(setup->arena, output_kinds[kind].default_objective);
    if (*spec && (*spec)->kind == UND_MAP)
        *spec = und_node_with(setup->arena, *spec, "type", type);
    else
        *spec = type;
    und_setup objective_setup = *setup;
    objective_setup.model = nullptr; /* as for an objective that is named */
    return und_make(&objective_setup, UND_OBJECTIVE, spec, objective);
}

static bool prepare_objective(const und_setup *stage_setup, const und_node *spec,
                              und_objective *objective)
{
    const char *name = und_node_type(spec);
    const und_output_kind actual_kind = und_network_get_output_kind(stage_setup->model->network);
    if (objective->output_kind != UND_ANY_OUTPUT && objective->output_kind != actual_kind)
        return und_refuse(stage_setup, "objective",
                          "objective %s needs a network that outputs %s, but the model outputs %s; "
                          "change `output`, or remove `objective`",
                          name, output_kinds[objective->output_kind].description,
                          output_kinds[actual_kind].description);
    und_setup setup = *stage_setup;
    setup.node = spec;
    if (objective->prepare && !objective->prepare(objective->self, &setup, objective)) {
        if (setup.error->status == UND_OK)
            und_fail(setup.error, UND_FAILED,
                     "the objective plugin %s is invalid: prepare returned false without calling "
                     "und_refuse",
                     name);
        return und_node_locate(stage_setup->node, setup.error);
    }
    if (!objective->units)
        objective->units = "1";
    if (!objective->long_name)
        objective->long_name = "loss";
    const char *problem = und_validate_objective(objective, &setup);
    return !problem || und_fail(setup.error, UND_FAILED, "the objective plugin %s is invalid: %s",
                                name, problem);
}

bool und_objective_create_with_model(und_setup *setup, const und_node **objective_spec,
                                     const und_node **model_spec, und_objective *objective)
{
    if (has_type(*objective_spec)) {
        if (!und_make(setup, UND_OBJECTIVE, objective_spec, objective))
            return false;
        setup->objective = objective;
    }
    const bool is_created =
        create_network(setup, model_spec) &&
        (setup->objective || create_default_objective(setup, objective_spec, objective));
    setup->objective = nullptr; /* the stage's other models are not trained */
    return is_created && prepare_objective(setup, *objective_spec, objective);
}

bool und_objective_declare_outputs(const und_objective *objective, und_outputs *outputs,
                                   const und_setup *setup)
{
    for (size_t i = 0; i < objective->output_count; i++) {
        const und_objective_output *output = &objective->outputs[i];
        if (output->axis_name) {
            und_add_axis(outputs, (und_axis){.name = output->axis_name,
                                             .units = "1",
                                             .long_name = output->axis_long_name,
                                             .length = output->length,
                                             .first = 1});
            if (und_find_axis(outputs, output->axis_name)->length != output->length ||
                und_find_output(outputs, output->axis_name))
                return und_refuse(setup, "objective",
                                  "the objective's axis \"%s\" of length %zu conflicts with "
                                  "another dataset of the stage; rename it in the plugin",
                                  output->axis_name, output->length);
        }
        if (und_find_output(outputs, output->name) || und_find_axis(outputs, output->name))
            return und_refuse(setup, "objective",
                              "the objective's output \"%s\" conflicts with another dataset of the "
                              "stage; rename it in the plugin",
                              output->name);
        und_add_output(outputs, (und_output){.name = output->name,
                                             .units = output->units,
                                             .long_name = output->long_name,
                                             .axes = {output->axis_name}});
    }
    return true;
}

bool und_objective_write_outputs(const und_objective *objective, const und_outputs *outputs,
                                 und_error *error)
{
    for (size_t i = 0; i < objective->output_count; i++) {
        const und_objective_output *output = &objective->outputs[i];
        if (!und_output_write(und_find_output(outputs, output->name), output->values, error))
            return false;
    }
    return true;
}
