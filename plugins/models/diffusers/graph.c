/* The U-Net of Ho et al. 2020. */
#include "models/diffusers/graph.h"

#include <math.h>
#include <undiffuse/attention.h>
#include <undiffuse/channels_last.h>

typedef struct unet_builder {
    und_network *network;
    const unet_config *config;
    const und_layer *embedding; /* of the time, after its activation */
    const und_layer *skips[DIFFUSERS_MAX_SCALES * (DIFFUSERS_MAX_LAYERS + 1)];
    size_t skip_count;
} unet_builder;

/* The angles are rounded to float32 as in training, where that changes them by up to 1e-4. */
static void compute_time_features(const und_layer *layer, const und_layer_call *call)
{
    const unet_config *config = layer->self;
    const double max_period = 10000;
    const size_t half = layer->rows / 2, width = call->width;
    float *sines = call->out + (config->flips_sin_to_cos ? half * width : 0);
    float *cosines = call->out + (config->flips_sin_to_cos ? 0 : half * width);
    for (size_t i = 0; i < half; i++) {
        const float frequency =
            expf((float)-log(max_period) * (float)i / (float)(half - config->frequency_shift));
        for (size_t lane = 0; lane < width; lane++) {
            sines[i * width + lane] = sinf(call->in[0][lane] * frequency);
            cosines[i * width + lane] = cosf(call->in[0][lane] * frequency);
        }
    }
    for (size_t i = 2 * half * width; i < layer->rows * width; i++)
        call->out[i] = 0;
}

static const und_layer *add_convolution(const unet_builder *self, const und_layer *x,
                                        und_kernel_type kernel, size_t channel_count,
                                        const und_layer *addend, const char *prefix,
                                        const char *name)
{
    return und_name_layer(
        self->network, und_convolve_channels_last(self->network, x, kernel, channel_count, addend),
        "%s%s", prefix, name);
}

static const und_layer *add_norm_silu(const unet_builder *self, const und_layer *x,
                                      const char *prefix, const char *name)
{
    return und_name_layer(self->network,
                          und_normalize_channels_last(self->network, x, self->config->group_count,
                                                      self->config->norm_epsilon, UND_SILU),
                          "%s%s", prefix, name);
}

static const und_layer *add_embedding(const unet_builder *self)
{
    und_network *network = self->network;
    const und_layer *x = und_add_layer(network, (und_layer){.self = self->config,
                                                            .inputs = {network->phase},
                                                            .rows = self->config->channels[0],
                                                            .forward = compute_time_features});
    x = und_to_channels_last(network, x);
    for (size_t i = 0; i < 2; i++)
        x = und_apply_silu_channels_last(
            network, add_convolution(self, x, UND_LINEAR_KERNEL, self->config->embedding_size,
                                     nullptr, "time_embedding.", i ? "linear_2" : "linear_1"));
    return x;
}

static const und_layer *add_residual_block(const unet_builder *self, const und_layer *x,
                                           size_t channel_count, const char *block, size_t index)
{
    const char *prefix = und_format(self->network->arena, "%sresnets.%zu.", block, index);
    const und_layer *time = add_convolution(self, self->embedding, UND_LINEAR_KERNEL, channel_count,
                                            nullptr, prefix, "time_emb_proj");
    const und_layer *h = add_norm_silu(self, x, prefix, "norm1");
    h = add_convolution(self, h, UND_3X3_KERNEL, channel_count, time, prefix, "conv1");
    h = add_norm_silu(self, h, prefix, "norm2");
    if (x->image.channels != channel_count)
        x = add_convolution(self, x, UND_1X1_KERNEL, channel_count, nullptr, prefix,
                            "conv_shortcut");
    return add_convolution(self, h, UND_3X3_KERNEL, channel_count, x, prefix, "conv2");
}

static const und_layer *add_attention(const unet_builder *self, const und_layer *x,
                                      size_t group_count, const char *block, size_t index)
{
    static const char *const names[] = {"to_q", "to_k", "to_v"};
    und_network *network = self->network;
    const char *prefix = und_format(network->arena, "%sattentions.%zu.", block, index);
    const size_t channel_count = x->image.channels, head_size = self->config->head_size;
    const und_layer *h = und_normalize_channels_last(network, x, group_count,
                                                     self->config->norm_epsilon, UND_IDENTITY);
    und_name_layer(network, h, "%sgroup_norm", prefix);
    const und_layer *inputs[3];
    for (size_t i = 0; i < 3; i++)
        inputs[i] = und_from_channels_last(
            network,
            add_convolution(self, h, UND_LINEAR_KERNEL, channel_count, nullptr, prefix, names[i]));
    h = und_attend(network,
                   (und_attention_shape){inputs[0], inputs[1], inputs[2],
                                         .head_count = head_size ? channel_count / head_size : 1});
    return add_convolution(self, und_to_channels_last(network, h), UND_LINEAR_KERNEL, channel_count,
                           x, prefix, "to_out.0");
}

static const und_layer *add_down_block(unet_builder *self, const und_layer *x, size_t index)
{
    const unet_config *config = self->config;
    const char *block = und_format(self->network->arena, "down_blocks.%zu.", index);
    for (size_t layer = 0; layer < config->layers_per_block; layer++) {
        x = add_residual_block(self, x, config->channels[index], block, layer);
        if (config->down_attention[index])
            x = add_attention(self, x, config->group_count, block, layer);
        self->skips[self->skip_count++] = x;
    }
    if (index + 1 < config->scale_count)
        x = self->skips[self->skip_count++] = add_convolution(
            self, x, config->downsample_padding ? UND_STRIDE_2_KERNEL : UND_STRIDE_2_END_KERNEL,
            x->image.channels, nullptr, block, "downsamplers.0.conv");
    return x;
}

static const und_layer *add_up_block(unet_builder *self, const und_layer *x, size_t index)
{
    const unet_config *config = self->config;
    const char *block = und_format(self->network->arena, "up_blocks.%zu.", index);
    const size_t scale = config->scale_count - 1 - index;
    for (size_t layer = 0; layer <= config->layers_per_block; layer++) {
        x = und_concatenate_channels_last(self->network, x, self->skips[--self->skip_count]);
        x = add_residual_block(self, x, config->channels[scale], block, layer);
        if (config->up_attention[index])
            x = add_attention(self, x, config->group_count, block, layer);
    }
    if (scale > 0)
        x = add_convolution(self, und_upsample_channels_last(self->network, x), UND_3X3_KERNEL,
                            config->channels[scale], nullptr, block, "upsamplers.0.conv");
    return x;
}

const und_layer *und_diffusers_build_unet(und_network *network, const unet_config *config)
{
    unet_builder self = {.network = network, .config = config};
    self.embedding = add_embedding(&self);
    const und_layer *x =
        add_convolution(&self, und_to_channels_last(network, network->state), UND_3X3_KERNEL,
                        config->channels[0], nullptr, "", "conv_in");
    self.skips[self.skip_count++] = x;
    for (size_t i = 0; i < config->scale_count; i++)
        x = add_down_block(&self, x, i);
    if (config->has_mid_block) {
        x = add_residual_block(&self, x, x->image.channels, "mid_block.", 0);
        if (config->has_mid_attention)
            x = add_attention(&self, x, config->mid_attention_group_count, "mid_block.", 0);
        x = add_residual_block(&self, x, x->image.channels, "mid_block.", 1);
    }
    for (size_t i = 0; i < config->scale_count; i++)
        x = add_up_block(&self, x, i);
    x = add_convolution(&self, add_norm_silu(&self, x, "", "conv_norm_out"), UND_3X3_KERNEL,
                        config->image.channels, nullptr, "", "conv_out");
    return und_from_channels_last(network, x);
}
