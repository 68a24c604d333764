/* The base of a network: the closed-form denoiser that its backbone corrects. */
#ifndef UNDIFFUSE_BASE_H
#define UNDIFFUSE_BASE_H

#include <undiffuse/nn.h>

typedef enum und_base_kind { UND_DIAGONAL_BASE, UND_GAUSSIAN_BASE, UND_MIXTURE_BASE } und_base_kind;

/* The `base` key, for an int field: add it to a model's table as UND_INCLUDE. */
UND_API extern const und_param und_base_params[];

/* Gives a new network the base *kind, and resolves its default. Without this call the base is
 * diagonal. Any other base is fitted when training starts, and also sets the training defaults. */
UND_API bool und_network_select_base(und_network *network, int *kind, const und_setup *setup);

/* Sets network->base from the stored output `base` of a training stage. Returns false if that is
 * corrupt. */
UND_API bool und_network_load_base(und_network *network, const und_result *stored,
                                   const und_setup *setup);

#endif
