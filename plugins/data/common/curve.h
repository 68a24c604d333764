/* Data distributed along plane curves, with isotropic Gaussian noise added. */
#ifndef UND_DATA_COMMON_CURVE_H
#define UND_DATA_COMMON_CURVE_H

#include <undiffuse/mixture.h>

typedef struct curve_point {
    double x, y;
} curve_point;

/* The branches are equally likely, and are the labels if there are several. */
typedef struct curve {
    size_t branch_count;
    bool is_closed;
    /* s is uniform on [0, 1]. The formula must stay smooth a little beyond both ends. */
    curve_point (*evaluate)(size_t branch, double s);
    double noise;
} curve;

/* Draws come from the curve itself; the mixture is a quadrature along it. */
void und_curve_init_data(curve shape, und_arena *arena, und_data *data);

#endif
