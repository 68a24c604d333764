/* A network as a list of layers over one array of weights. */
#include "lib/nn/tensors.h"

#include <stdarg.h>
#include <stdio.h>
#include <string.h>
#include <undiffuse/dynamic_array.h>

const und_layer *und_add_layer(und_network *network, und_layer layer)
{
    const und_layer requested = layer;
    memset((void *)layer.inputs, 0, sizeof layer.inputs);
    layer.input_count = 0;
    layer.follows_weights = layer.weight_count > 0;
    for (size_t i = 0; i < UND_MAX_INPUTS; i++) {
        const und_layer *input = requested.inputs[i];
        if (!input)
            continue;
        layer.time_only = input->time_only && (layer.time_only || !layer.input_count);
        layer.follows_state |= input->follows_state;
        layer.follows_weights |= input->follows_weights;
        layer.inputs[layer.input_count++] = input;
    }
    und_network_check(network, layer.rows > 0, "layer %zu: rows = 0, but must be positive",
                      network->layer_count);
    und_network_check(
        network,
        layer.backward || !layer.forward || !(layer.follows_state || layer.follows_weights),
        "layer %zu: depends on the state or on weights, but has no `backward` callback",
        network->layer_count);

    und_layer_resolve_tensors(network, &layer);

    /* Each layer's weights start on a cache line. */
    layer.first_weight = network->weight_count;
    network->weight_count += und_round_up(layer.weight_count, UND_LANES);

    layer.index = network->layer_count++;
    network->layers =
        und_array_grow(network->arena, network->layers, layer.index, sizeof(und_layer *));
    network->layers[layer.index] = und_copy(network->arena, &layer, 1, sizeof layer);
    return network->layers[layer.index];
}

void und_network_require(und_network *network, bool condition, const char *message)
{
    if (!condition && !network->fault)
        network->fault = message;
}

void und_network_check(und_network *network, bool condition, const char *format, ...)
{
    if (condition)
        return;
    char message[UND_MESSAGE_SIZE];
    va_list arguments;
    va_start(arguments, format);
    vsnprintf(message, sizeof message, format, arguments);
    va_end(arguments);
    und_network_require(network, false, und_format(network->arena, "%s", message));
}

void und_random_weights(const und_noise *noise, unsigned part, size_t count, double std,
                        float *weights)
{
    und_arena *arena = und_arena_new();
    double *normals = und_take(arena, count, sizeof *normals);
    und_particle_normals(noise, UND_DRAW_MODEL + part, count, normals);
    for (size_t i = 0; i < count; i++)
        weights[i] = (float)(std * normals[i]);
    und_arena_free(arena);
}

void und_network_initialise(und_network *network, und_noise_key key)
{
    memset(network->weights, 0, network->weight_count * sizeof *network->weights);
    for (size_t i = 0; i < network->layer_count; i++) {
        const und_layer *layer = network->layers[i];
        const und_noise noise = {.key = key, .step = (uint32_t)i};
        if (layer->initialise)
            layer->initialise(layer, &noise, network->weights + layer->first_weight);
    }
}
