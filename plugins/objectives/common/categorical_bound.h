/* The `bound` objective of a categorical process in continuous time. */
#ifndef UND_OBJECTIVES_COMMON_CATEGORICAL_BOUND_H
#define UND_OBJECTIVES_COMMON_CATEGORICAL_BOUND_H

#include <undiffuse/objective.h>

typedef struct categorical_bound {
    double max_weight; /* of an example's masked sites in the gradient; NaN for no limit */
} categorical_bound;

/* `fields` is a categorical_bound. */
void compute_categorical_bound_loss(const void *fields, const und_batch *batch);

#endif
