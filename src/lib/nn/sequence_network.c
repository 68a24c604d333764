/* The input layers and the defaults of a network for sequences. */
#include <undiffuse/categorical.h>
#include <undiffuse/sequence_layers.h>

/* A pass has at least MIN_PASS_TOKENS tokens, which amortizes reading the weights, and few enough
 * to keep a layer's activations in the cache. A default batch is DEFAULT_PASS_COUNT passes. */
enum { MIN_PASS_TOKENS = 128, DEFAULT_PASS_COUNT = 16, DEFAULT_ITERATIONS = 2000 };

und_network *und_sequence_network_new(und_network_settings *settings, const und_setup *setup,
                                      und_model *model)
{
    if (!und_is_jump_process(setup->process)) {
        und_refuse(setup, nullptr,
                   "this model requires categorical data, with `process: masked` or `process: "
                   "uniform`; otherwise use `model: mlp`");
        return nullptr;
    }
    if (settings->time != UND_NO_CHOICE && settings->time != UND_TIME_EMBEDDING) {
        und_refuse(setup, "time", "this model supports only time = embedding; remove `time`");
        return nullptr;
    }
    und_network *network = und_network_new(settings, setup, model);
    if (!network)
        return nullptr;
    und_layer *state = network->layers[network->state->index];
    state->rows = 1;
    state->image = (und_image_shape){};
    if (und_has_mask_symbol(setup->process))
        network->time = nullptr;
    network->sequence_length = network->dim;
    network->sequences_per_pass =
        und_smaller(und_divide_up(MIN_PASS_TOKENS, network->dim), UND_LANES);
    network->width = UND_LANES;
    network->batch = DEFAULT_PASS_COUNT * network->sequences_per_pass;
    network->iterations = DEFAULT_ITERATIONS;
    return network;
}
