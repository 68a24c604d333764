/* Loads stored tensors into a network by name. */
#include "lib/nn/format_version_1.h"
#include "lib/nn/tensors.h"

#include <math.h>
#include <string.h>

static const char *format_shape(size_t rank, const size_t *shape, und_arena *arena)
{
    const char *text = "";
    for (size_t axis = 0; axis < rank; axis++)
        text = und_format(arena, "%s%s%zu", text, axis ? ", " : "", shape[axis]);
    return und_format(arena, "[%s]", text);
}

static bool has_tensor(const und_network *network, const char *name)
{
    for (size_t i = 0; i < network->tensor_count; i++)
        if (strcmp(network->tensors[i].name, name) == 0)
            return true;
    return false;
}

static bool load_tensor(und_network *network, const und_tensor *tensor, const und_result *stored,
                        und_error *error)
{
    if (!stored)
        return und_fail(error, UND_BAD_INPUT, "tensor \"%s\" of shape %s is missing", tensor->name,
                        format_shape(tensor->rank, tensor->shape, network->arena));
    if (stored->rank != tensor->rank || stored->count != tensor->count ||
        memcmp(stored->shape, tensor->shape, tensor->rank * sizeof *tensor->shape) != 0)
        return und_fail(error, UND_BAD_INPUT,
                        "tensor \"%s\" has shape %s, but the network requires %s", tensor->name,
                        format_shape(stored->rank, stored->shape, network->arena),
                        format_shape(tensor->rank, tensor->shape, network->arena));
    if (stored->values)
        und_tensor_write(tensor, stored->values, network->weights);
    return true;
}

static bool load_tensors(und_network *network, const und_result *stored, und_error *error)
{
    for (size_t i = 0; i < network->tensor_count; i++) {
        const und_tensor *tensor = &network->tensors[i];
        if (!load_tensor(network, tensor, und_result_find_member(stored, tensor->name), error))
            return false;
    }
    for (size_t i = 0; i < stored->member_count; i++)
        if (!has_tensor(network, stored->members[i].name))
            return und_fail(error, UND_BAD_INPUT, "tensor \"%s\" is not part of the network",
                            stored->members[i].name);
    return true;
}

static bool check_finite_weights(const und_network *network, und_error *error)
{
    for (size_t i = 0; i < network->tensor_count; i++) {
        const und_tensor *tensor = &network->tensors[i];
        for (size_t element = 0; element < tensor->count; element++) {
            const float weight = network->weights[und_tensor_get_offset(tensor, element)];
            if (!isfinite(weight))
                return und_fail(error, UND_BAD_INPUT, "element %zu of tensor \"%s\" is %g", element,
                                tensor->name, (double)weight);
        }
    }
    return true;
}

bool und_network_load_weights(und_network *network, const und_result *stored, und_error *error)
{
    const bool is_flat = stored->rank > 0;
    if (!(is_flat ? und_version_1_load_weights : load_tensors)(network, stored, error))
        return false;
    const bool has_values = stored->values || (stored->member_count && stored->members[0].values);
    return !has_values || check_finite_weights(network, error);
}
