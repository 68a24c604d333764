/* The image network of Sohl-Dickstein et al. 2015, Appendix D.2.1. A dense path and a path of
 * multi-scale convolutions each give every pixel some features, and 1x1 convolutions turn those
 * into the coefficients of temporal basis functions. The default depths and widths are those of the
 * authors' code. */
#include <undiffuse/image_layers.h>
#include <undiffuse/plugin.h>

enum { MAX_LAYERS = 64, MAX_SCALES = 12, MAX_CHANNELS = 4096, MAX_UNITS = 1 << 16 };
/* Without convolutions, a wider tile amortizes each weight load over more lanes. */
enum { DENSE_WIDTH = 4 * UND_LANES, DENSE_BATCH = 4 * DENSE_WIDTH };

static constexpr double learning_rate = 1e-3;

typedef struct multiscale {
    size_t layers, channels, scales;
    size_t dense_layers, dense_units, dense_channels;
    size_t head_layers, head_channels;
    int activation;
    und_network_settings settings;
} multiscale;

static und_activation resolve_activation(const multiscale *self, und_activation default_activation)
{
    return self->activation == UND_NO_CHOICE ? default_activation
                                             : (und_activation)self->activation;
}

/* Returns the sum of one convolution at each scale from `scale` to the coarsest. */
static const und_layer *convolve_scales(const multiscale *self, und_network *network,
                                        const und_layer *x, size_t layer, size_t scale)
{
    const und_layer *fine =
        und_convolve(network, x, (und_convolution_shape){.channels = self->channels});
    und_name_layer(network, fine, "conv.%zu.scale.%zu", layer, scale);
    if (scale + 1 == self->scales)
        return fine;
    const und_layer *coarse =
        convolve_scales(self, network, und_pool(network, x), layer, scale + 1);
    return und_add_enlarged(network, coarse, fine);
}

/* Adds a per-channel bias computed from the label and time inputs, if the network has either. */
static const und_layer *add_conditioning(und_network *network, const und_layer *x, size_t layer)
{
    if (!network->label && !network->time)
        return x;
    const und_dense_shape shift = {.inputs = {network->label, network->time},
                                   .rows = x->image.channels};
    const und_layer *bias =
        und_name_layer(network, und_dense(network, shift), "conv.%zu.conditioning", layer);
    return und_add_enlarged(network, bias, x);
}

/* With layers = 0, returns the state, which the dense path is too narrow to pass to the head. */
static const und_layer *build_convolutional_path(const multiscale *self, und_network *network)
{
    const und_layer *x = network->state;
    for (size_t layer = 0; layer < self->layers; layer++) {
        x = add_conditioning(network, convolve_scales(self, network, x, layer, 0), layer);
        x = und_activate(network, x, resolve_activation(self, UND_SOFTPLUS));
    }
    return x;
}

static const und_layer *build_dense_path(const multiscale *self, und_network *network)
{
    const und_activation activation = resolve_activation(self, UND_TANH);
    und_dense_shape shape = {.inputs = {network->state, network->label, network->time},
                             .activation = activation};
    for (size_t layer = 0; layer < self->dense_layers; layer++) {
        shape.rows = self->dense_units;
        const und_layer *hidden =
            und_name_layer(network, und_dense(network, shape), "dense.%zu", layer);
        shape = (und_dense_shape){.inputs = {hidden}, .activation = activation};
    }
    shape.rows = self->dense_channels * network->state->image.rows * network->state->image.columns;
    return und_as_image(network,
                        und_name_layer(network, und_dense(network, shape), "dense.output"));
}

static bool create_multiscale(void *fields, const und_setup *setup, und_model *model)
{
    multiscale *self = fields;
    if (!self->layers && !self->dense_layers)
        return und_refuse(setup, "layers",
                          "layers = 0 and dense_layers = 0, but the network needs at least one "
                          "path; increase either");
    if (self->settings.time == UND_NO_CHOICE)
        self->settings.time = UND_TIME_BUMPS;
    und_network *network = und_image_network_new(&self->settings, setup, model);
    if (!network)
        return false;
    network->learning_rate = learning_rate;
    if (!self->layers) {
        network->width = DENSE_WIDTH;
        network->batch = DENSE_BATCH;
    }

    const und_layer *x = build_convolutional_path(self, network);
    if (self->dense_layers)
        x = und_concatenate(network, x, build_dense_path(self, network));
    const und_convolution_shape head = {.channels = self->head_channels,
                                        .pixelwise = true,
                                        .activation = resolve_activation(self, UND_TANH)};
    for (size_t layer = 0; layer < self->head_layers; layer++)
        x = und_name_layer(network, und_convolve(network, x, head), "head.%zu", layer);
    return und_network_finish(network, und_image_readout(network, x, true), setup);
}

static const und_param multiscale_params[] = {
    {.key = "layers",
     .type = UND_COUNT,
     .offset = offsetof(multiscale, layers),
     .fallback = "4",
     .max = MAX_LAYERS,
     .help = "the number of multi-scale 3x3 convolutions; with 0, each pixel goes directly to the "
             "head"},
    {.key = "channels",
     .type = UND_COUNT,
     .offset = offsetof(multiscale, channels),
     .fallback = "20",
     .bounds = UND_POSITIVE,
     .max = MAX_CHANNELS,
     .help = "the output channels of each multi-scale convolution"},
    {.key = "scales",
     .type = UND_COUNT,
     .offset = offsetof(multiscale, scales),
     .fallback = "3",
     .bounds = UND_POSITIVE,
     .max = MAX_SCALES,
     .help = "the number of scales summed by each multi-scale convolution; each has half the rows "
             "and columns of the previous one"},
    {.key = "dense_layers",
     .type = UND_COUNT,
     .offset = offsetof(multiscale, dense_layers),
     .fallback = "3",
     .max = MAX_LAYERS,
     .help =
         "the number of hidden layers in the dense path; 0 omits it, and allows any image size"},
    {.key = "dense_units",
     .type = UND_COUNT,
     .offset = offsetof(multiscale, dense_units),
     .fallback = "500",
     .bounds = UND_POSITIVE,
     .max = MAX_UNITS,
     .help = "the width of each hidden layer of the dense path"},
    {.key = "dense_channels",
     .type = UND_COUNT,
     .offset = offsetof(multiscale, dense_channels),
     .fallback = "2",
     .bounds = UND_POSITIVE,
     .max = MAX_CHANNELS,
     .help = "the number of features per pixel from the dense path"},
    {.key = "head_layers",
     .type = UND_COUNT,
     .offset = offsetof(multiscale, head_layers),
     .fallback = "1",
     .max = MAX_LAYERS,
     .help = "the number of 1x1 convolutions between the paths and the readout"},
    {.key = "head_channels",
     .type = UND_COUNT,
     .offset = offsetof(multiscale, head_channels),
     .fallback = "20",
     .bounds = UND_POSITIVE,
     .max = MAX_CHANNELS,
     .help = "the output channels of each head layer"},
    {.key = "activation",
     .type = UND_CHOICE,
     .offset = offsetof(multiscale, activation),
     .choices = und_activation_names,
     .help = "the activation function of every layer; by default, as in the paper, softplus after "
             "multi-scale convolutions and tanh elsewhere"},
    {.key = "network",
     .type = UND_INCLUDE,
     .offset = offsetof(multiscale, settings),
     .table = und_network_params},
    {},
};

const und_plugin undiffuse_plugin = {
    .abi_version = UND_ABI_VERSION,
    .kind = UND_MODEL,
    .name = "multiscale",
    .summary = "the two-path image network of Sohl-Dickstein et al. 2015, to be trained",
    .params = multiscale_params,
    .size = sizeof(multiscale),
    .create.model = create_multiscale,
};
