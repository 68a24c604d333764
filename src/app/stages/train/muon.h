/* Muon (Jordan et al. 2024) updates a layer's weight matrix along its orthogonalized momentum, so
 * that directions with small gradients are learned as fast as those with large ones. */
#ifndef UND_STAGES_TRAIN_MUON_H
#define UND_STAGES_TRAIN_MUON_H

#include <undiffuse/nn.h>

/* Returns whether the layer has a matrix large enough for Muon. */
bool und_muon_supports_layer(const und_layer *layer);

/* Any thread. Subtracts from the matrix `rate` times the orthogonal factor of
 * coefficients[0] directions[0] + coefficients[1] directions[1]. The directions have the same
 * layout as `weights`. */
void und_muon_update_layer(const und_layer *layer, const float *const directions[2],
                           const float coefficients[2], float rate, float *weights);

#endif
