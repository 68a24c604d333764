/* The weight layout of format version 1. It describes files that exist, so it must never change,
 * and it uses no constant or stride of the current layout: only the layers' types and the shapes of
 * their tensors.
 *
 * The layers follow in graph order, each padded to a multiple of 16 weights. Padding holds
 * arbitrary values. Within a layer:
 *
 *     dense        a matrix [out][in] for each input, then the bias [out]
 *     group_norm   gain - 1 [channel], then the shift [channel]
 *     convolution  for each tap a matrix [out][in], padded to an odd multiple of 16; then the bias
 *     per_step     [step][out][column]: the inputs, the bias, then padding to a multiple of 16
 *     rbf          for each unit its bias, center, log scales and axes
 *
 * Any other layer belongs to a user's plugin, and its weights are copied unchanged. */
#include "lib/nn/format_version_1.h"

#include "lib/nn/tensors.h"

#include <string.h>

enum { ALIGNMENT = 16, MAX_TENSORS = 5 };

/* Views of one layer's weights in version 1, in the order of layer->tensors. */
typedef struct layer_layout {
    size_t tensor_count, weight_count;
    und_tensor tensors[MAX_TENSORS];
} layer_layout;

static void set_view(und_tensor *tensor, size_t offset, const size_t strides[UND_MAX_TENSOR_RANK])
{
    tensor->offset = offset;
    memcpy(tensor->strides, strides, sizeof tensor->strides);
    und_tensor_resolve_layout(tensor);
}

static void describe_contiguous_layout(layer_layout *layout)
{
    for (size_t i = 0; i < layout->tensor_count; i++) {
        set_view(&layout->tensors[i], layout->weight_count, (size_t[UND_MAX_TENSOR_RANK]){});
        layout->weight_count += layout->tensors[i].count;
    }
}

static void describe_convolution_layout(layer_layout *layout)
{
    const size_t *shape = layout->tensors[0].shape; /* [out][in][kh][kw] */
    const size_t tap_stride = (und_divide_up(shape[0] * shape[1], ALIGNMENT) | 1) * ALIGNMENT;
    const size_t bias_offset = shape[2] * shape[3] * tap_stride;
    set_view(&layout->tensors[0], 0, (size_t[]){shape[1], 1, shape[3] * tap_stride, tap_stride});
    set_view(&layout->tensors[1], bias_offset, (size_t[UND_MAX_TENSOR_RANK]){});
    layout->weight_count = bias_offset + shape[0];
}

static void describe_per_step_layout(layer_layout *layout)
{
    const size_t *shape = layout->tensors[0].shape; /* [step][out][in] */
    const size_t row_stride = und_round_up(shape[2] + 1, ALIGNMENT);
    const size_t strides[UND_MAX_TENSOR_RANK] = {shape[1] * row_stride, row_stride, 1};
    set_view(&layout->tensors[0], 0, strides);
    set_view(&layout->tensors[1], shape[2], strides);
    layout->weight_count = shape[0] * strides[0];
}

static void describe_rbf_layout(layer_layout *layout)
{
    const size_t unit_count = layout->tensors[0].shape[0];
    describe_contiguous_layout(layout);
    for (size_t i = 0; i < layout->tensor_count; i++) {
        layout->tensors[i].offset /= unit_count;
        layout->tensors[i].strides[0] = layout->weight_count / unit_count;
    }
}

/* For a user's layer, tensor_count is 0. */
static layer_layout describe_layout(const und_layer *layer)
{
    static const struct {
        const char *type;
        void (*describe)(layer_layout *layout);
    } layer_types[] = {
        {"dense", describe_contiguous_layout},
        {"group_norm", describe_contiguous_layout},
        {"convolution", describe_convolution_layout},
        {"per_step", describe_per_step_layout},
        {"rbf", describe_rbf_layout},
    };
    for (size_t i = 0; layer->type && i < sizeof layer_types / sizeof *layer_types; i++) {
        if (strcmp(layer->type, layer_types[i].type) != 0 || !layer->tensor_count ||
            layer->tensor_count > MAX_TENSORS)
            continue;
        layer_layout layout = {.tensor_count = layer->tensor_count};
        memcpy(layout.tensors, layer->tensors, layer->tensor_count * sizeof *layer->tensors);
        layer_types[i].describe(&layout);
        return layout;
    }
    return (layer_layout){.weight_count = layer->weight_count};
}

size_t und_version_1_count_weights(const und_network *network)
{
    size_t count = 0;
    for (size_t i = 0; i < network->layer_count; i++)
        count += und_round_up(describe_layout(network->layers[i]).weight_count, ALIGNMENT);
    return count;
}

void und_version_1_convert_weights(const und_network *network, const float *stored,
                                   float *converted)
{
    memset(converted, 0, network->weight_count * sizeof *converted);
    for (size_t i = 0; i < network->layer_count; i++) {
        const und_layer *layer = network->layers[i];
        const layer_layout layout = describe_layout(layer);
        float *weights = converted + layer->first_weight;
        if (!layout.tensor_count)
            memcpy(weights, stored, layout.weight_count * sizeof *weights);
        for (size_t j = 0; j < layout.tensor_count; j++)
            for (size_t element = 0; element < layout.tensors[j].count; element++)
                weights[und_tensor_get_offset(&layer->tensors[j], element)] =
                    stored[und_tensor_get_offset(&layout.tensors[j], element)];
        stored += und_round_up(layout.weight_count, ALIGNMENT);
    }
}

bool und_version_1_load_weights(und_network *network, const und_result *stored, und_error *error)
{
    const size_t count = und_version_1_count_weights(network);
    if (stored->count != count)
        return und_fail(error, UND_BAD_INPUT,
                        "`weights` has %zu values, but the network has %zu in format version 1",
                        stored->count, count);
    if (!stored->values)
        return true;
    und_arena *scratch = und_arena_new();
    float *values = und_take(scratch, count, sizeof *values);
    for (size_t i = 0; i < count; i++)
        values[i] = (float)stored->values[i];
    und_version_1_convert_weights(network, values, network->weights);
    und_arena_free(scratch);
    return true;
}
