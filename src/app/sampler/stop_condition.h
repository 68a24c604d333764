/* The condition that stops a particle: its level, a formula in x and t, is at least 0. */
#ifndef UND_SAMPLER_STOP_CONDITION_H
#define UND_SAMPLER_STOP_CONDITION_H

#include <undiffuse/data.h>
#include <undiffuse/formula.h>

typedef struct und_stop_condition {
    const und_formula *level_and_gradient; /* in original units */
    const und_data *data;
    /* The level alone, if its gradient is constant and the data is not normalized; or nullptr. */
    const und_formula *affine_level;
} und_stop_condition;

/* Returns nullptr on failure. */
const und_stop_condition *und_stop_condition_read(const und_node *node, const und_setup *setup);

/* Any thread. Returns [1 + dim][width] in the tile's scratch: the level at x and the tile's times,
 * then its gradient. Both x and the gradient are in normalized units. */
double *und_stop_condition_evaluate(const und_stop_condition *condition, const und_tile *tile,
                                    const double *x);

#endif
