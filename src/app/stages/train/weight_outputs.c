#include "app/stages/train/weight_outputs.h"

#include "lib/nn/base.h"

static und_output *add_per_coordinate_output(und_stage *stage, const char *name, const char *units,
                                             const char *long_name)
{
    und_output output = {.name = name, .units = units, .long_name = long_name};
    und_stage_add_state_axes(stage, &output);
    return und_add_output(stage->outputs, output);
}

/* Tensors share their axes by position and length, and the axes store no coordinates. A tensor with
 * a nonzero base needs float64 to hold base + weight without rounding. */
static und_output *add_tensor_output(und_outputs *outputs, const und_tensor *tensor)
{
    und_output output = {.name = und_format(outputs->arena, "weights/%s", tensor->name),
                         .units = "1",
                         .long_name = tensor->name,
                         .dtype = tensor->base == 0 ? UND_FLOAT32 : UND_FLOAT64};
    for (size_t axis = 0; axis < tensor->rank; axis++) {
        output.axes[axis] = und_format(outputs->arena, "axis%zu_%zu", axis, tensor->shape[axis]);
        und_add_axis(outputs, (und_axis){.name = output.axes[axis],
                                         .long_name = "tensor index",
                                         .length = tensor->shape[axis],
                                         .is_implicit = true});
    }
    return und_add_output(outputs, output);
}

und_network_outputs und_network_outputs_declare(und_stage *stage)
{
    const und_network *network = stage->setup.model->network;
    und_network_outputs stored = {
        .tensors = und_alloc(stage->setup.arena, network->tensor_count, sizeof(und_output *))};
    for (size_t i = 0; i < network->tensor_count; i++)
        stored.tensors[i] = add_tensor_output(stage->outputs, &network->tensors[i]);
    stored.mean = add_per_coordinate_output(
        stage, "input_mean", "1", "input mean assumed by the network, in normalized units");
    stored.std = add_per_coordinate_output(
        stage, "input_std", "1",
        "input standard deviation assumed by the network, in normalized units");
    stored.shift = add_per_coordinate_output(stage, "data_shift", UND_DATA_UNITS,
                                             "shift of the data normalization");
    stored.scale = add_per_coordinate_output(stage, "data_scale", UND_DATA_UNITS,
                                             "scale of the data normalization");
    if (!network->base)
        return stored;
    und_add_axis(stage->outputs, (und_axis){.name = "base_parameter",
                                            .long_name = "parameter index",
                                            .length = network->base->value_count,
                                            .is_implicit = true});
    stored.base = und_add_output(stage->outputs,
                                 (und_output){.name = "base",
                                              .units = "1",
                                              .long_name = "packed parameters of the fitted base",
                                              .axes = {"base_parameter"}});
    return stored;
}

static bool write_values_or_default(und_output *output, const double *values, double default_value,
                                    const und_setup *setup)
{
    double *defaults = und_take(setup->arena, output->count, sizeof *defaults);
    und_fill(output->count, default_value, defaults);
    return und_output_write(output, values ? values : defaults, setup->error);
}

static bool write_tensor(und_output *output, const und_tensor *tensor, const float *weights,
                         und_error *error)
{
    und_arena *scratch = und_arena_new();
    double *values = und_take(scratch, tensor->count, sizeof *values);
    und_tensor_read(tensor, weights, values);
    const bool ok = und_output_write(output, values, error);
    und_arena_free(scratch);
    return ok;
}

bool und_network_outputs_write(const und_network_outputs *stored, und_stage *stage)
{
    const und_setup *setup = &stage->setup;
    const und_network *network = setup->model->network;
    for (size_t i = 0; i < network->tensor_count; i++)
        if (!write_tensor(stored->tensors[i], &network->tensors[i], network->weights, setup->error))
            return false;
    return (!stored->base || und_output_write(stored->base, network->base->values, setup->error)) &&
           und_output_write(stored->mean, network->mean, setup->error) &&
           und_output_write(stored->std, network->std, setup->error) &&
           write_values_or_default(stored->shift, setup->data->shift, 0, setup) &&
           write_values_or_default(stored->scale, setup->data->scale, 1, setup);
}
