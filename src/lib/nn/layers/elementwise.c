/* Layers that combine two others, and have no weights. */
#include <undiffuse/nn.h>

#include <string.h>

UND_VECTORISED void und_accumulate(size_t count, const float *addend, float *total)
{
#pragma omp simd
    for (size_t i = 0; i < count; i++)
        total[i] += addend[i];
}

UND_VECTORISED static void forward_sum(const und_layer *layer, const und_layer_call *call)
{
#pragma omp simd
    for (size_t i = 0; i < layer->rows * call->width; i++)
        call->out[i] = call->in[0][i] + call->in[1][i];
}

static void backward_sum(const und_layer *layer, const und_layer_call *call)
{
    for (size_t operand = 0; operand < 2; operand++)
        if (call->in_gradient[operand])
            und_accumulate(layer->rows * call->width, call->out_gradient,
                           call->in_gradient[operand]);
}

UND_VECTORISED static void forward_product(const und_layer *layer, const und_layer_call *call)
{
#pragma omp simd
    for (size_t i = 0; i < layer->rows * call->width; i++)
        call->out[i] = call->in[0][i] * call->in[1][i];
}

UND_VECTORISED static void backward_product(const und_layer *layer, const und_layer_call *call)
{
    for (size_t operand = 0; operand < 2; operand++) {
        if (!call->in_gradient[operand])
            continue;
#pragma omp simd
        for (size_t i = 0; i < layer->rows * call->width; i++)
            call->in_gradient[operand][i] += call->out_gradient[i] * call->in[1 - operand][i];
    }
}

static const und_layer *add_elementwise_layer(und_network *network, und_layer layer)
{
    const und_layer *a = layer.inputs[0];
    const und_layer *b = layer.inputs[1];
    und_network_check(
        network, a->rows == b->rows,
        "the operands of an elementwise sum or product have different row counts, %zu and %zu",
        a->rows, b->rows);
    layer.rows = a->rows;
    layer.image = a->image.channels ? a->image : b->image;
    return und_add_layer(network, layer);
}

const und_layer *und_sum(und_network *network, const und_layer *a, const und_layer *b)
{
    return add_elementwise_layer(
        network, (und_layer){.inputs = {a, b}, .forward = forward_sum, .backward = backward_sum});
}

const und_layer *und_product(und_network *network, const und_layer *a, const und_layer *b)
{
    return add_elementwise_layer(
        network,
        (und_layer){.inputs = {a, b}, .forward = forward_product, .backward = backward_product});
}

static void forward_concatenation(const und_layer *layer, const und_layer_call *call)
{
    float *out = call->out;
    for (size_t operand = 0; operand < 2; operand++) {
        size_t count = layer->inputs[operand]->rows * call->width;
        memcpy(out, call->in[operand], count * sizeof *out);
        out += count;
    }
}

static void backward_concatenation(const und_layer *layer, const und_layer_call *call)
{
    const float *gradient = call->out_gradient;
    for (size_t operand = 0; operand < 2; operand++) {
        size_t count = layer->inputs[operand]->rows * call->width;
        if (call->in_gradient[operand])
            und_accumulate(count, gradient, call->in_gradient[operand]);
        gradient += count;
    }
}

const und_layer *und_concatenate(und_network *network, const und_layer *a, const und_layer *b)
{
    und_layer layer = {
        .inputs = {a, b},
        .rows = a->rows + b->rows,
        .forward = forward_concatenation,
        .backward = backward_concatenation,
    };
    if (a->image.rows == b->image.rows && a->image.columns == b->image.columns) {
        layer.image = a->image;
        layer.image.channels += b->image.channels;
    }
    return und_add_layer(network, layer);
}
