/* The input and output layers of a network for images. */
#include "lib/nn/tensors.h"

#include <undiffuse/image_layers.h>

enum { DEFAULT_BATCH_SIZE = 64, DEFAULT_ITERATIONS = 2000 };

und_network *und_image_network_new(und_network_settings *settings, const und_setup *setup,
                                   und_model *model)
{
    if (!setup->data->image.channels) {
        und_refuse(setup, nullptr,
                   "this model requires images, but the data is a vector of dim = %zu; use `model: "
                   "mlp`, or set `shape` in the data",
                   setup->data->dim);
        return nullptr;
    }
    if (settings->time == UND_TIME_STEPS) {
        und_refuse(setup, "time",
                   "time = steps needs one output layer per step, which is too large for images; "
                   "use `time: bumps`");
        return nullptr;
    }
    und_network *network = und_network_new(settings, setup, model);
    if (!network)
        return nullptr;
    /* The minimum tile width needs the least memory and divides a batch among the most threads. */
    network->width = UND_LANES;
    network->batch = DEFAULT_BATCH_SIZE;
    network->iterations = DEFAULT_ITERATIONS;
    return network;
}

const und_layer *und_as_image(und_network *network, const und_layer *x)
{
    und_image_shape image = network->state->image;
    const size_t pixel_count = image.rows * image.columns;
    const bool is_divisible = pixel_count && x->rows % pixel_count == 0;
    und_network_check(network, is_divisible,
                      "layer %zu: row count %zu is not a multiple of height * width = %zu",
                      x->index, x->rows, pixel_count);
    image.channels = is_divisible ? x->rows / pixel_count : 0;
    network->layers[x->index]->image = image;
    return x;
}

const und_layer *und_image_readout(und_network *network, const und_layer *features, bool pixelwise)
{
    const bool uses_bumps = network->settings->time == UND_TIME_BUMPS;
    const und_convolution_shape shape = {
        .channels = network->output_count * network->state->image.channels /
                    und_larger(network->input_symbol_count, 1) *
                    (uses_bumps ? network->settings->bumps : 1),
        .pixelwise = pixelwise,
        .starts_at_zero = true,
    };
    const und_layer *convolution =
        und_name_readout_layer(network, und_convolve(network, features, shape));
    return uses_bumps ? und_sum_bumps(network, convolution) : convolution;
}
