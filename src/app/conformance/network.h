/* Checks that apply only to trainable models. */
#ifndef UND_CONFORMANCE_NETWORK_H
#define UND_CONFORMANCE_NETWORK_H

#include "app/conformance/fixture.h"

/* Sets every weight to a deterministic nonzero value. A zero-initialized last layer would otherwise
 * make the gradients of all other layers zero. */
void und_network_perturb_weights(und_network *network);

/* Compares the gradient with respect to the weights with finite differences. */
void und_check_gradients(und_check_context *context, const und_fixture *fixture);

/* Returns a loss, and adds its gradient to `gradient` unless that is nullptr. */
typedef double und_loss_function(const void *self, const float *parameters, float *gradient);

/* Compares the gradient at parameters[count] with central differences in random directions. */
void und_check_loss_gradient(und_check_context *context, const char *description,
                             und_loss_function *compute_loss, const void *self, size_t count,
                             const float *parameters);

#endif
