/* Image layers that are vectorized over channels instead of examples, so that a pass may have any
 * width and its cost is proportional to that width. Their arrays are laid out
 * [row][column][example][channel], with the channels padded with zeros to a multiple of UND_LANES.
 * Other layers must not read them: convert with und_to_channels_last and und_from_channels_last. */
#ifndef UNDIFFUSE_CHANNELS_LAST_H
#define UNDIFFUSE_CHANNELS_LAST_H

#include <undiffuse/nn.h>

static inline size_t und_get_padded_channels(const und_layer *layer)
{
    return und_round_up(layer->image.channels, UND_LANES);
}

static inline size_t und_get_channels_last_rows(und_image_shape image)
{
    return image.rows * image.columns * und_round_up(image.channels, UND_LANES);
}

/* A layer without an image shape becomes one pixel. */
UND_API const und_layer *und_to_channels_last(und_network *network, const und_layer *x);
UND_API const und_layer *und_from_channels_last(und_network *network, const und_layer *x);

typedef enum und_kernel_type {
    UND_LINEAR_KERNEL, /* 1x1, with a weight tensor of rank 2 */
    UND_1X1_KERNEL,
    UND_3X3_KERNEL,      /* zero padding on every side */
    UND_STRIDE_2_KERNEL, /* 3x3 with stride 2, on even sizes; zero padding at the top and left */
    UND_STRIDE_2_END_KERNEL, /* the same, with the padding at the bottom and right */
} und_kernel_type;

/* filters * x + bias + addend. `addend` is nullptr, has the output's shape, or is one pixel. */
UND_API const und_layer *und_convolve_channels_last(und_network *network, const und_layer *x,
                                                    und_kernel_type kernel, size_t channel_count,
                                                    const und_layer *addend);
/* Group normalization, followed by a per-channel gain and shift and the activation. */
UND_API const und_layer *und_normalize_channels_last(und_network *network, const und_layer *x,
                                                     size_t group_count, double epsilon,
                                                     und_activation activation);
UND_API const und_layer *und_apply_silu_channels_last(und_network *network, const und_layer *x);
UND_API const und_layer *und_concatenate_channels_last(und_network *network, const und_layer *a,
                                                       const und_layer *b);
/* Doubles the height and the width by nearest-neighbor interpolation. */
UND_API const und_layer *und_upsample_channels_last(und_network *network, const und_layer *x);

#endif
