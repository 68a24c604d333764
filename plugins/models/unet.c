/* A residual U-Net (Ho et al. 2020). The time and the label set a gain and a shift for each channel
 * of each block (Dhariwal and Nichol 2021). Each scale has one skip connection, which is added and
 * not concatenated (Hoogeboom et al. 2025). */
#include <undiffuse/attention.h>
#include <undiffuse/image_layers.h>
#include <undiffuse/plugin.h>

#include <math.h>

enum { MAX_SCALES = 12, MAX_CHANNELS = 4096, MAX_BLOCKS = 32 };
/* Normalization groups: many, so that each fits in the cache, but with several channels each, so
 * that a channel's mean is not removed. */
enum { MAX_GROUPS = 32, MIN_GROUP_CHANNELS = 4 };
enum { MIN_HEAD_CHANNELS = 32 };
enum { EMBEDDING_RATIO = 4 }; /* embedding width / channels[0] */

/* Above reference_channels, the learning rate is scaled by reference_channels / width. */
static constexpr double learning_rate = 4e-3;
static constexpr double reference_channels = 64;

typedef struct unet {
    und_array channels, edges, attention;
    size_t blocks;
    bool detail;
    und_network_settings settings;
} unet;

typedef struct unet_builder {
    und_network *network;
    const und_layer *embedding; /* nullptr with neither a time input nor labels */
    size_t blocks;
    const und_array *channels;
    bool has_attention[MAX_SCALES];
} unet_builder;

static const und_layer *add_embedding(und_network *network, size_t rows)
{
    if (!network->time && !network->label)
        return nullptr;
    und_dense_shape shape = {
        .inputs = {network->time, network->label}, .rows = rows, .activation = UND_SILU};
    const und_layer *hidden = und_name_layer(network, und_dense(network, shape), "embedding.0");
    shape = (und_dense_shape){.inputs = {hidden}, .rows = rows, .activation = UND_SILU};
    return und_name_layer(network, und_dense(network, shape), "embedding.1");
}

static size_t choose_group_count(size_t channels)
{
    size_t group_count = 1;
    for (size_t groups = 2; groups <= MAX_GROUPS && groups * MIN_GROUP_CHANNELS <= channels;
         groups++)
        if (channels % groups == 0)
            group_count = groups;
    return group_count;
}

static const und_layer *add_norm_activation(und_network *network, const und_layer *x,
                                            const und_layer *embedding, const char *name)
{
    const size_t channels = x->image.channels;
    und_normalise_shape shape = {.groups = choose_group_count(channels), .activation = UND_SILU};
    const und_dense_shape modulation = {
        .inputs = {embedding}, .rows = 2 * channels, .starts_at_zero = true};
    if (embedding)
        shape.modulation =
            und_name_layer(network, und_dense(network, modulation), "%s.modulation", name);
    return und_name_layer(network, und_normalise(network, x, shape), "%s", name);
}

/* The block starts as the identity. */
static const und_layer *add_block(const unet_builder *self, const und_layer *x, const char *name)
{
    und_network *network = self->network;
    und_convolution_shape shape = {.channels = x->image.channels};
    const und_layer *h =
        add_norm_activation(network, x, nullptr, und_format(network->arena, "%s.norm1", name));
    h = und_name_layer(network, und_convolve(network, h, shape), "%s.conv1", name);
    h = add_norm_activation(network, h, self->embedding,
                            und_format(network->arena, "%s.norm2", name));
    shape.addend = x;
    shape.starts_at_zero = true;
    return und_name_layer(network, und_convolve(network, h, shape), "%s.conv2", name);
}

/* Self-attention over the pixels, which starts as the identity. */
static const und_layer *add_attention(und_network *network, const und_layer *x, const char *name)
{
    const size_t channels = x->image.channels;
    const und_normalise_shape norm = {.groups = choose_group_count(channels)};
    const und_layer *h = und_name_layer(network, und_normalise(network, x, norm), "%s.norm", name);
    und_convolution_shape projection = {.channels = channels, .pixelwise = true};
    und_attention_shape shape = {.head_count = und_larger(channels / MIN_HEAD_CHANNELS, 1)};
    while (channels % shape.head_count)
        shape.head_count--;
    shape.query = und_name_layer(network, und_convolve(network, h, projection), "%s.query", name);
    shape.key = und_name_layer(network, und_convolve(network, h, projection), "%s.key", name);
    shape.value = und_name_layer(network, und_convolve(network, h, projection), "%s.value", name);
    projection.addend = x;
    projection.starts_at_zero = true;
    return und_name_layer(network, und_convolve(network, und_attend(network, shape), projection),
                          "%s.output", name);
}

/* `path` is "down" for the encoder and "up" for the decoder. */
static const und_layer *add_blocks(const unet_builder *self, const und_layer *x, const char *path,
                                   size_t scale)
{
    for (size_t block = 0; block < self->blocks; block++) {
        const char *name = und_format(self->network->arena, "%s.%zu.block.%zu", path, scale, block);
        x = add_block(self, x, name);
        if (self->has_attention[scale])
            x = add_attention(self->network, x,
                              und_format(self->network->arena, "%s.attention", name));
    }
    return x;
}

static const und_layer *project_channels(const unet_builder *self, const und_layer *x,
                                         const char *path, size_t scale)
{
    const und_convolution_shape shape = {.channels = (size_t)self->channels->values[scale],
                                         .pixelwise = true};
    if (x->image.channels == shape.channels)
        return x;
    return und_name_layer(self->network, und_convolve(self->network, x, shape), "%s.%zu.projection",
                          path, scale);
}

/* Builds the encoder and decoder blocks from `scale` to the coarsest, recursively. */
static const und_layer *add_scales(const unet_builder *self, const und_layer *x, size_t scale)
{
    und_network *network = self->network;
    x = add_blocks(self, project_channels(self, x, "down", scale), "down", scale);
    if (scale + 1 < self->channels->count) {
        const und_layer *coarse = add_scales(self, und_pool(network, x), scale + 1);
        x = und_add_enlarged(network, project_channels(self, coarse, "up", scale), x);
    }
    return add_blocks(self, x, "up", scale);
}

/* Clipping puts point masses at black and white, which dequantization widens to one quantum. */
static und_array make_default_edges(const und_data *data, und_arena *arena)
{
    const double half_quantum = data->quantum / 2;
    double edges[] = {-half_quantum, half_quantum, data->white - half_quantum,
                      data->white + half_quantum};
    const size_t count = data->white > 0 ? sizeof edges / sizeof *edges : 0;
    for (size_t i = 0; data->scale && i < count; i++)
        edges[i] = (edges[i] - data->shift[0]) / data->scale[0];
    return (und_array){.values = und_copy(arena, edges, count, sizeof *edges),
                       .count = count,
                       .rank = 1,
                       .shape = {count}};
}

static bool read_attention_scales(const unet *self, const und_setup *setup, bool *has_attention)
{
    for (size_t i = 0; i < self->attention.count; i++) {
        const double scale = self->attention.values[i];
        if (scale != floor(scale) || scale >= (double)self->channels.count)
            return und_refuse(setup, "attention",
                              "attention: %g is not a scale; use indices into `channels`, from 0 "
                              "(the finest) to %zu",
                              scale, self->channels.count - 1);
        has_attention[(size_t)scale] = true;
    }
    return true;
}

static bool create_unet(void *fields, const und_setup *setup, und_model *model)
{
    unet *self = fields;
    const double *channels = self->channels.values;
    if (self->channels.rank > 1 || !self->channels.count || self->channels.count > MAX_SCALES)
        return und_refuse(
            setup, "channels",
            "channels must be a flat list of 1 to %d widths, but has rank %zu and %zu values",
            MAX_SCALES, self->channels.rank, self->channels.count);
    double max_width = reference_channels;
    for (size_t i = 0; i < self->channels.count; i++) {
        if (channels[i] != floor(channels[i]))
            return und_refuse(setup, "channels",
                              "channels: a scale cannot have %g channels; use an integer",
                              channels[i]);
        max_width = fmax(max_width, channels[i]);
    }
    und_network *network = und_image_network_new(&self->settings, setup, model);
    if (!network)
        return false;
    network->learning_rate = learning_rate * reference_channels / max_width;

    const size_t base_channels = (size_t)channels[0];
    unet_builder builder = {.network = network,
                            .embedding = add_embedding(network, EMBEDDING_RATIO * base_channels),
                            .blocks = self->blocks,
                            .channels = &self->channels};
    if (!read_attention_scales(self, setup, builder.has_attention))
        return false;
    const und_layer *x = network->state;
    if (!und_node_get(setup->node, "edges"))
        self->edges = make_default_edges(setup->data, setup->arena);
    if (self->detail && und_has_fine_detail(network))
        x = und_concatenate(network, x,
                            und_fine_detail(network, self->edges.values, self->edges.count));
    x = und_convolve(network, x, (und_convolution_shape){.channels = base_channels});
    x = add_scales(&builder, und_name_layer(network, x, "conv_in"), 0);
    x = add_norm_activation(network, x, builder.embedding, "norm_out");
    return und_network_finish(network, und_image_readout(network, x, false), setup);
}

static const und_param unet_params[] = {
    {.key = "channels",
     .type = UND_REALS,
     .offset = offsetof(unet, channels),
     .fallback = "32, 64, 64",
     .bounds = UND_POSITIVE,
     .max = MAX_CHANNELS,
     .help = "the width of each scale; each has half the rows and columns of the one before"},
    {.key = "blocks",
     .type = UND_COUNT,
     .offset = offsetof(unet, blocks),
     .fallback = "1",
     .bounds = UND_POSITIVE,
     .max = MAX_BLOCKS,
     .help = "the number of residual blocks at each scale, in both the encoder and the decoder"},
    {.key = "attention",
     .type = UND_REALS,
     .offset = offsetof(unet, attention),
     .bounds = UND_NON_NEGATIVE,
     .help = "the scales whose blocks end in self-attention over the pixels, as indices into "
             "`channels` from 0; by default none"},
    {.key = "detail",
     .type = UND_FLAG,
     .offset = offsetof(unet, detail),
     .fallback = "true",
     .help = "for a field output with up to four channels, add differences between neighboring "
             "pixels and between colors as inputs, in units of the noise"},
    {.key = "edges",
     .type = UND_REALS,
     .offset = offsetof(unet, edges),
     .help = "detail: values in normalized units where the density is discontinuous; by default "
             "the bounds of black and white in 8-bit images"},
    {.key = "network",
     .type = UND_INCLUDE,
     .offset = offsetof(unet, settings),
     .table = und_network_params},
    {},
};

const und_plugin undiffuse_plugin = {
    .abi_version = UND_ABI_VERSION,
    .kind = UND_MODEL,
    .name = "unet",
    .summary = "a residual U-Net for images, to be trained",
    .params = unet_params,
    .size = sizeof(unet),
    .create.model = create_unet,
};
