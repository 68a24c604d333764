/* A fitted base is a product of independent blocks of coordinates, each with a Gaussian mixture.
 * It is stored as one vector, padded with zeros to a length that is known before the fit:
 *
 *     for each block: dim, count, axis count, coordinates[dim], weights[count], means[count][dim],
 *                     variances[count][dim], axes[count][axis count][dim]
 *
 * The block of a factor model has count = 1 and a weight of 0. Its variances are those of the
 * noise, and its axes are the loadings. */
#ifndef UND_NN_BASE_H
#define UND_NN_BASE_H

#include "lib/core/private_export.h"
#include "lib/nn/factor_analysis.h"

#include <undiffuse/base.h>
#include <undiffuse/mixture.h>

enum { UND_BASE_HEADER_SIZE = 3 };

typedef struct und_base_block {
    const double *coordinates; /* [mixture.dim] indices */
    und_mixture mixture;
    und_model model;
    und_factor_model factors; /* replaces `model` if its rank is not 0 */
} und_base_block;

typedef struct und_base {
    und_base_kind kind;
    double fit_bytes;
    size_t value_count;
    const double *values; /* nullptr until it is fitted or loaded */
    size_t block_count;
    und_base_block *blocks;
} und_base;

/* Fits network->base to the training rows, unless it is diagonal or has been loaded. */
UND_PRIVATE_API bool und_network_fit_base(und_network *network, const und_setup *setup);

/* Any thread. Fills query->out and query->pullback. */
void und_base_evaluate(const und_base *base, const und_tile *tile, const und_query *query);

#endif
