/* Layers for images, whose rows are [channel][row][column]. None has weights that depend on the
 * size of the image, so a network made of them runs at any size. */
#ifndef UNDIFFUSE_IMAGE_LAYERS_H
#define UNDIFFUSE_IMAGE_LAYERS_H

#include <undiffuse/nn.h>

/* Like und_network_new, for a backbone of these layers. Rejects data other than images, and sets a
 * tile width and batch size for images. */
UND_API und_network *und_image_network_new(und_network_settings *settings, const und_setup *setup,
                                           und_model *model);

typedef struct und_convolution_shape {
    size_t channels;
    bool pixelwise;          /* 1x1 kernel; otherwise 3x3 with zero padding */
    const und_layer *addend; /* optional, with the shape of the output */
    und_activation activation;
    bool starts_at_zero; /* the weights are initialized to zero */
} und_convolution_shape;

/* activation(filters * x + bias + addend) */
UND_API const und_layer *und_convolve(und_network *network, const und_layer *x,
                                      und_convolution_shape shape);
/* 2x2 average pooling. An odd size is rounded up, and its last windows are smaller. */
UND_API const und_layer *und_pool(und_network *network, const und_layer *x);
/* Upsamples `coarse` (nearest neighbor, over the windows of repeated und_pool) and adds it to
 * `fine`. A layer without an image shape is treated as one pixel, and so adds a bias per
 * channel. */
UND_API const und_layer *und_add_enlarged(und_network *network, const und_layer *coarse,
                                          const und_layer *fine);
enum { UND_MOST_DETAIL_CHANNELS = 4 };
/* Whether und_fine_detail applies: the network predicts a field (not a transition kernel), of
 * images with at most UND_MOST_DETAIL_CHANNELS channels. */
UND_API bool und_has_fine_detail(const und_network *network);
/* Difference features, divided by the noise level: the state's differences between neighboring
 * pixels, between color channels, and from each of edges[edge_count], the values at which the
 * density is discontinuous. */
UND_API const und_layer *und_fine_detail(und_network *network, const double *edges,
                                         size_t edge_count);
/* Reshapes the rows of x into channels with the state's height and width, and returns x. */
UND_API const und_layer *und_as_image(und_network *network, const und_layer *x);
/* The output layer of an image backbone, in the form that the `time` key selects. Its weights are
 * initialized to zero. */
UND_API const und_layer *und_image_readout(und_network *network, const und_layer *features,
                                           bool pixelwise);

#endif
