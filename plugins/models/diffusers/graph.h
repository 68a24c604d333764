#ifndef MODELS_DIFFUSERS_GRAPH_H
#define MODELS_DIFFUSERS_GRAPH_H

#include "models/diffusers/config.h"

/* Adds the layers of a UNet2DModel, named as in diffusers, and returns the output. `config` must
 * outlive the network. */
const und_layer *und_diffusers_build_unet(und_network *network, const unet_config *config);

#endif
