/* A bidirectional pre-norm transformer for sequences of symbols (Vaswani et al. 2017), with rotary
 * positions and a short convolution after each layer normalization. */
#include <undiffuse/plugin.h>
#include <undiffuse/sequence_layers.h>

#include <math.h>

enum { MAX_LAYERS = 256, MAX_WIDTH = 1 << 14, MAX_EXPANSION = 16, DEFAULT_HEAD_SIZE = 32 };

static constexpr double rotary_base = 1000;
/* Above reference_width, the default learning rate is scaled by reference_width / width. */
static constexpr double reference_width = 128;

typedef struct transformer {
    size_t layer_count, width, head_count, expansion, kernel_size;
    int activation;
    und_network_settings settings;
} transformer;

static const und_layer *add_layer_norm(und_network *network, const und_layer *x, const char *name)
{
    return und_name_layer(network, und_normalise(network, x, (und_normalise_shape){.groups = 1}),
                          "%s.norm", name);
}

static const und_layer *add_branch_input(const transformer *self, und_network *network,
                                         const und_layer *x, const char *name)
{
    x = add_layer_norm(network, x, name);
    if (self->kernel_size == 1)
        return x;
    return und_name_layer(network, und_convolve_tokens(network, x, self->kernel_size),
                          "%s.convolution", name);
}

/* Returns x + weight h, which starts as x. */
static const und_layer *add_branch_output(und_network *network, const und_layer *x,
                                          const und_layer *h, const char *name)
{
    const und_projection_shape shape = {.rows = x->rows, .addend = x, .starts_at_zero = true};
    return und_name_layer(network, und_project_tokens(network, h, shape), "%s.output", name);
}

static const und_layer *add_attention(const transformer *self, und_network *network,
                                      const und_layer *x, const char *name)
{
    const und_layer *h = add_branch_input(self, network, x, name);
    const und_projection_shape projection = {.rows = self->width};
    und_attention_shape shape = {.head_count = self->head_count,
                                 .sequence_length = network->sequence_length,
                                 .rotary_base = rotary_base};
    shape.query =
        und_name_layer(network, und_project_tokens(network, h, projection), "%s.query", name);
    shape.key = und_name_layer(network, und_project_tokens(network, h, projection), "%s.key", name);
    shape.value =
        und_name_layer(network, und_project_tokens(network, h, projection), "%s.value", name);
    return add_branch_output(network, x, und_attend(network, shape), name);
}

static const und_layer *add_feed_forward(const transformer *self, und_network *network,
                                         const und_layer *x, const char *name)
{
    const und_projection_shape shape = {
        .rows = self->expansion * self->width, .activation = self->activation, .has_bias = true};
    const und_layer *h =
        und_project_tokens(network, add_branch_input(self, network, x, name), shape);
    return add_branch_output(network, x, und_name_layer(network, h, "%s.hidden", name), name);
}

/* Adds a function of the time or of the label, if the network has that input, to every token. */
static const und_layer *add_condition(und_network *network, const und_layer *x,
                                      const und_layer *condition, const char *name)
{
    if (!condition)
        return x;
    return add_branch_output(network, x, condition, name);
}

static bool resolve_settings(transformer *self, const und_setup *setup)
{
    if (self->head_count == UND_UNSET) {
        self->head_count = und_larger(self->width / DEFAULT_HEAD_SIZE, 1);
        while (self->head_count > 1 && self->width % (2 * self->head_count))
            self->head_count--;
    }
    if (self->width % (2 * self->head_count))
        return und_refuse(
            setup, "width",
            "width = %zu must be a multiple of 2 * heads = %zu, because rotary positions "
            "pair the channels of each head; change width or heads",
            self->width, 2 * self->head_count);
    return self->kernel_size % 2 ||
           und_refuse(setup, "kernel_size",
                      "kernel_size = %zu must be odd; use 1 for no convolution", self->kernel_size);
}

static bool create_transformer(void *fields, const und_setup *setup, und_model *model)
{
    transformer *self = fields;
    if (!resolve_settings(self, setup))
        return false;
    und_network *network = und_sequence_network_new(&self->settings, setup, model);
    if (!network)
        return false;
    network->learning_rate *= reference_width / fmax((double)self->width, reference_width);

    const und_layer *x =
        und_name_layer(network, und_embed_tokens(network, self->width), "embedding");
    x = add_condition(network, x, network->time, "time");
    x = add_condition(network, x, network->label, "label");
    for (size_t i = 0; i < self->layer_count; i++) {
        x = add_attention(self, network, x, und_format(setup->arena, "block.%zu.attention", i));
        x = add_feed_forward(self, network, x,
                             und_format(setup->arena, "block.%zu.feed_forward", i));
    }
    const und_projection_shape readout = {
        .rows = network->output_count, .has_bias = true, .starts_at_zero = true};
    x = und_project_tokens(network, add_layer_norm(network, x, "final"), readout);
    return und_network_finish(network, und_name_layer(network, x, "readout"), setup);
}

static const und_param transformer_params[] = {
    {.key = "layers",
     .type = UND_COUNT,
     .offset = offsetof(transformer, layer_count),
     .fallback = "4",
     .bounds = UND_POSITIVE,
     .max = MAX_LAYERS,
     .help = "the number of blocks, each with attention and a feed-forward network"},
    {.key = "width",
     .type = UND_COUNT,
     .offset = offsetof(transformer, width),
     .fallback = "128",
     .bounds = UND_POSITIVE,
     .max = MAX_WIDTH,
     .help = "the number of channels of each token; a multiple of 2 * heads"},
    {.key = "heads",
     .type = UND_COUNT,
     .offset = offsetof(transformer, head_count),
     .bounds = UND_POSITIVE,
     .max = MAX_WIDTH,
     .help = "the number of attention heads; by default about width / 32"},
    {.key = "expansion",
     .type = UND_COUNT,
     .offset = offsetof(transformer, expansion),
     .fallback = "4",
     .bounds = UND_POSITIVE,
     .max = MAX_EXPANSION,
     .help = "the ratio of the feed-forward network's hidden units to width"},
    {.key = "activation",
     .type = UND_CHOICE,
     .offset = offsetof(transformer, activation),
     .fallback = "silu",
     .choices = und_activation_names,
     .help = "the activation function of the feed-forward networks"},
    {.key = "kernel_size",
     .type = UND_COUNT,
     .offset = offsetof(transformer, kernel_size),
     .fallback = "5",
     .bounds = UND_POSITIVE,
     .max = UND_MAX_KERNEL_SIZE,
     .help =
         "the odd length of the depthwise convolution after each layer normalization; 1 for none"},
    {.key = "network",
     .type = UND_INCLUDE,
     .offset = offsetof(transformer, settings),
     .table = und_network_params},
    {},
};

const und_plugin undiffuse_plugin = {
    .abi_version = UND_ABI_VERSION,
    .kind = UND_MODEL,
    .name = "transformer",
    .summary = "a bidirectional transformer for categorical data, to be trained",
    .params = transformer_params,
    .size = sizeof(transformer),
    .create.model = create_transformer,
};
