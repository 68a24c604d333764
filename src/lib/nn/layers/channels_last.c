/* The channels-last layers that have no weights. */
#include "lib/nn/layers/packed_gemm.h"

#include <string.h>
#include <undiffuse/channels_last.h>

/* Converts an array shaped like `packed`, a channels-last layer, to or from that layout. */
static void convert_layout(const und_layer *packed, size_t width, bool to_channels_last,
                           const float *from, float *to)
{
    const size_t channel_count = packed->image.channels, stride = und_get_padded_channels(packed);
    const size_t plane_size = packed->rows / stride * width;
    if (to_channels_last && channel_count < stride)
        memset(to, 0, packed->rows * width * sizeof *to);
    if (to_channels_last)
        und_transpose_floats(channel_count, plane_size, from, plane_size, to, stride);
    else
        und_transpose_floats(plane_size, channel_count, from, stride, to, plane_size);
}

static void forward_conversion(const und_layer *layer, const und_layer_call *call)
{
    const bool is_packed = *(const bool *)layer->self;
    convert_layout(is_packed ? layer : layer->inputs[0], call->width, is_packed, call->in[0],
                   call->out);
}

static void backward_conversion(const und_layer *layer, const und_layer_call *call)
{
    const bool is_packed = *(const bool *)layer->self;
    if (!call->in_gradient[0])
        return;
    float *gradient = und_float_scratch(call->tile, layer->inputs[0]->rows);
    convert_layout(is_packed ? layer : layer->inputs[0], call->width, !is_packed,
                   call->out_gradient, gradient);
    und_accumulate(layer->inputs[0]->rows * call->width, gradient, call->in_gradient[0]);
}

static const und_layer *add_conversion(und_network *network, const und_layer *x, bool is_packed)
{
    const und_image_shape image = x->image.channels ? x->image : (und_image_shape){x->rows, 1, 1};
    return und_add_layer(
        network, (und_layer){.self = und_copy(network->arena, &is_packed, 1, sizeof is_packed),
                             .inputs = {x},
                             .rows = is_packed ? und_get_channels_last_rows(image)
                                               : image.channels * image.rows * image.columns,
                             .image = image,
                             .forward = forward_conversion,
                             .backward = backward_conversion});
}

const und_layer *und_to_channels_last(und_network *network, const und_layer *x)
{
    return add_conversion(network, x, true);
}

const und_layer *und_from_channels_last(und_network *network, const und_layer *x)
{
    return add_conversion(network, x, false);
}

static void forward_silu(const und_layer *layer, const und_layer_call *call)
{
    const size_t size = layer->rows * call->width;
    memcpy(call->out, call->in[0], size * sizeof(float));
    und_apply_activation(UND_SILU, 1, size, nullptr, call->out, call->kept);
}

static void backward_silu(const und_layer *layer, const und_layer_call *call)
{
    const size_t size = layer->rows * call->width;
    und_pull_back_activation(1, size, call->kept, call->out_gradient, nullptr);
    if (call->in_gradient[0])
        und_accumulate(size, call->out_gradient, call->in_gradient[0]);
}

const und_layer *und_apply_silu_channels_last(und_network *network, const und_layer *x)
{
    return und_add_layer(network, (und_layer){.inputs = {x},
                                              .rows = x->rows,
                                              .kept_rows = x->rows,
                                              .image = x->image,
                                              .forward = forward_silu,
                                              .backward = backward_silu});
}

/* Serves both passes: the backward pass is the one that has an output gradient. */
static void process_concatenation(const und_layer *layer, const und_layer_call *call)
{
    const size_t stride = und_get_padded_channels(layer);
    const size_t row_count = layer->rows / stride * call->width;
    if (!call->out_gradient && layer->image.channels < stride)
        memset(call->out, 0, row_count * stride * sizeof(float));
    for (size_t row = 0; row < row_count; row++)
        for (size_t operand = 0, offset = row * stride; operand < 2; operand++) {
            const size_t count = layer->inputs[operand]->image.channels;
            const size_t first = row * und_get_padded_channels(layer->inputs[operand]);
            if (!call->out_gradient)
                memcpy(call->out + offset, call->in[operand] + first, count * sizeof(float));
            else if (call->in_gradient[operand])
                und_accumulate(count, call->out_gradient + offset,
                               call->in_gradient[operand] + first);
            offset += count;
        }
}

const und_layer *und_concatenate_channels_last(und_network *network, const und_layer *a,
                                               const und_layer *b)
{
    und_image_shape image = a->image;
    image.channels += b->image.channels;
    und_network_check(network, image.rows == b->image.rows && image.columns == b->image.columns,
                      "layers %zu and %zu have different image sizes", a->index, b->index);
    return und_add_layer(network, (und_layer){.inputs = {a, b},
                                              .rows = und_get_channels_last_rows(image),
                                              .image = image,
                                              .forward = process_concatenation,
                                              .backward = process_concatenation});
}

static void process_upsampling(const und_layer *layer, const und_layer_call *call)
{
    const size_t size = und_get_padded_channels(layer) * call->width;
    const size_t columns = layer->image.columns;
    for (size_t pixel = 0; pixel < layer->image.rows * columns; pixel++) {
        const size_t source = (pixel / columns / 2 * columns + pixel % columns) / 2 * size;
        if (!call->out_gradient)
            memcpy(call->out + pixel * size, call->in[0] + source, size * sizeof(float));
        else if (call->in_gradient[0])
            und_accumulate(size, call->out_gradient + pixel * size, call->in_gradient[0] + source);
    }
}

const und_layer *und_upsample_channels_last(und_network *network, const und_layer *x)
{
    const und_image_shape image = {x->image.channels, 2 * x->image.rows, 2 * x->image.columns};
    return und_add_layer(network, (und_layer){.inputs = {x},
                                              .rows = und_get_channels_last_rows(image),
                                              .image = image,
                                              .forward = process_upsampling,
                                              .backward = process_upsampling});
}
