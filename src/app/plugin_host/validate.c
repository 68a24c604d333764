#include "app/plugin_host/validate.h"

#include <math.h>
#include <undiffuse/categorical.h>
#include <undiffuse/objective.h>

const char *und_validate_data(const void *component, const und_setup *setup)
{
    const und_data *data = component;
    const und_image_shape *image = &data->image;
    if (!data->dim || data->dim > UND_MAX_DIM)
        return und_format(setup->arena, "`dim` is %zu, but must be from 1 to %d", data->dim,
                          UND_MAX_DIM);
    if (image->channels && image->channels * image->rows * image->columns != data->dim)
        return und_format(setup->arena,
                          "`image` has %zu channels, %zu rows and %zu columns, but their product "
                          "must equal `dim`, which is %zu",
                          image->channels, image->rows, image->columns, data->dim);
    if (!data->shift != !data->scale)
        return data->shift ? "it sets `shift`, but `scale` is nullptr; set both or neither"
                           : "it sets `scale`, but `shift` is nullptr; set both or neither";
    if (!data->draw && !data->read && !data->mixture && !(setup->rehearsal && data->count))
        return "`draw`, `read` and `mixture` are all nullptr; set one of them";
    if (data->read && !data->count)
        return "it sets `read`, but `count` is 0; set it to the number of rows";
    return nullptr;
}

/* After this check a process has Gaussian marginals, or is a nonlinear SDE, or is categorical, and
 * has every operation for which the library has no default. */
static const char *validate_properties(const und_process *process, und_arena *arena)
{
    const und_process_properties properties = und_process_get_properties(process);
    if (properties.has_gaussian_marginals &&
        !(und_has_real_state(process) && properties.noise_type == UND_ADDITIVE_NOISE))
        return "it sets `has_gaussian_marginals`, which needs real states and additive noise";
    if (und_has_real_state(process)) {
        if (und_is_chain(process) && !properties.has_gaussian_marginals)
            return "`has_gaussian_marginals` is false, but a chain of real states needs it";
        return process->sample_prior ? "it sets `sample_prior`, but has real states; set "
                                       "`standard_sigma` instead"
                                     : nullptr;
    }
    if (properties.symbol_count < 2)
        return und_format(arena, "`symbol_count` is %zu, but categorical states need at least 2",
                          properties.symbol_count);
    const char *missing_operation = und_is_binomial_chain(process) ? nullptr
                                    : !process->sample_marginal    ? "sample_marginal"
                                    : !process->sample_prior       ? "sample_prior"
                                    : und_is_chain(process) && !process->compute_posterior
                                        ? "compute_posterior"
                                        : nullptr;
    return missing_operation ? und_format(arena,
                                          "it does not set `%s`, which categorical states need "
                                          "unless the process is a binomial chain",
                                          missing_operation)
                             : nullptr;
}

const char *und_validate_process(const void *component, const und_setup *setup)
{
    const und_process *process = component;
    if (!process->at)
        return "it does not set `at`";
    if (!(process->t_max > 0) || isinf(process->t_max))
        return und_format(setup->arena, "`t_max` is %g, but must be positive and finite",
                          process->t_max);
    if (und_is_nonlinear_sde(process) && !process->drift)
        return "it does not set `drift`, which a nonlinear process needs";
    if (und_has_diffusion_matrix(process) && !process->diffusion)
        return "it does not set `diffusion`, which diagonal and general noise need";
    if (!und_count_noise_sources(process, 1))
        return "`noise_count` is 0, but general noise needs at least 1";
    if (und_is_chain(process) && !process->steps)
        return "`steps` is 0, but a chain needs at least 1";
    if (und_is_chain(process) && !process->beta)
        return "it does not set `beta`, which a chain needs";
    return validate_properties(process, setup->arena);
}

const char *und_validate_model(const void *component, const und_setup *setup)
{
    const und_model *model = component;
    if (!setup->rehearsal && !model->evaluate && !model->kernel && !model->predict_symbols)
        return "`evaluate` and `kernel` are both nullptr; set one of them";
    if (!setup->rehearsal && und_is_jump_process(setup->process) && !model->predict_symbols)
        return "it does not set `predict_symbols`, which a categorical process in continuous time "
               "needs";
    if (model->width % UND_LANES)
        return und_format(setup->arena, "`width` is %zu, but must be a multiple of UND_LANES (%d)",
                          model->width, UND_LANES);
    return nullptr;
}

const char *und_validate_integrator(const void *component, const und_setup *setup)
{
    const und_integrator *integrator = component;
    if (!integrator->step)
        return "it does not set `step`";
    if (!(integrator->ode_order > 0 || integrator->strong_order > 0 || integrator->weak_order > 0 ||
          integrator->serves_chains))
        return und_format(setup->arena,
                          "`ode_order` is %g, `strong_order` is %g and `weak_order` is %g; make "
                          "one of them positive, or set `serves_chains`",
                          integrator->ode_order, integrator->strong_order, integrator->weak_order);
    return nullptr;
}

const char *und_validate_guide(const void *component, const und_setup *)
{
    const und_guide *guide = component;
    return guide->model ? nullptr : "it does not set `model`";
}

/* Called after `create`, and again after `prepare`, when setup->model is set. */
const char *und_validate_objective(const void *component, const und_setup *setup)
{
    const und_objective *objective = component;
    if (objective->output_kind >= UND_OUTPUT_KIND_COUNT)
        return und_format(setup->arena, "`output_kind` is %u, which is not an und_output_kind",
                          objective->output_kind);
    if (objective->prepare && !setup->model)
        return nullptr;
    if (!objective->compute_loss)
        return "it does not set `compute_loss`";
    if (objective->extra_parameter_count && !objective->initial_extra_parameters)
        return und_format(
            setup->arena,
            "`extra_parameter_count` is %zu, but it does not set `initial_extra_parameters`",
            objective->extra_parameter_count);
    if (objective->output_count && !objective->outputs)
        return und_format(setup->arena, "`output_count` is %zu, but it does not set `outputs`",
                          objective->output_count);
    for (size_t i = 0; i < objective->output_count; i++) {
        const und_objective_output *output = &objective->outputs[i];
        if (!output->name || !output->units || !output->long_name || !output->values ||
            (output->axis_name && !(output->axis_long_name && output->length)))
            return und_format(setup->arena,
                              "outputs[%zu] needs `name`, `units`, `long_name` and `values`, and "
                              "with `axis_name` also `axis_long_name` and `length`",
                              i);
    }
    return nullptr;
}

const char *und_validate_metric(const void *component, const und_setup *setup)
{
    const und_metric *metric = component;
    const und_axis *axis = &metric->axis;
    if (!metric->measure)
        return "it does not set `measure`";
    if (!metric->long_name)
        return "it does not set `long_name`";
    if (!axis->name != !axis->length)
        return und_format(setup->arena,
                          "`axis.name` is %s and `axis.length` is %zu; set both or neither",
                          axis->name ? axis->name : "nullptr", axis->length);
    if (axis->name && !(axis->units && axis->long_name))
        return und_format(setup->arena, "the axis \"%s\" does not set `%s`", axis->name,
                          axis->units ? "long_name" : "units");
    return nullptr;
}
