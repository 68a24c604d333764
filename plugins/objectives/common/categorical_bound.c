#include "objectives/common/categorical_bound.h"

#include <undiffuse/symbol_pass.h>

#include <math.h>

void compute_categorical_bound_loss(const void *fields, const und_batch *batch)
{
    const categorical_bound *self = fields;
    const und_network *network = batch->network;
    und_tile *tile = batch->tile;
    double *x = und_scratch(tile, tile->dim);
    double *weight = und_scratch(tile, 1);
    und_categorical_corrupt_for_bound(network->process, tile, UND_DRAW_OBJECTIVE,
                                      batch->time_fraction, batch->clean, x, weight);
    double *capped_weight = und_scratch(tile, 1);
    for (size_t lane = 0; lane < tile->width; lane++)
        capped_weight[lane] = fmin(weight[lane], self->max_weight);
    float *values = und_float_scratch(tile, tile->dim * network->output_count);
    const und_symbol_pass pass =
        und_symbol_forward(network, tile, batch->parameters,
                           &(und_symbol_query){.x = x, .probabilities = values}, batch->gradient);
    und_categorical_compute_bound_terms(
        network->process, tile,
        &(und_categorical_bound_terms){.clean = batch->clean,
                                       .x = x,
                                       .weight = capped_weight,
                                       .probabilities = values,
                                       .loss = batch->loss,
                                       .logit_gradient = batch->gradient ? values : nullptr});
    /* The reported loss is the bound, whatever the cap. */
    for (size_t lane = 0; lane < tile->width; lane++)
        batch->loss[lane] *= weight[lane] / capped_weight[lane];
    if (batch->gradient)
        und_symbol_backward(&pass, values, batch->gradient);
}
