/* Adaptive Simpson cubature of p(x) r(x). A mixture is integrated component by component, each in
 * its own standardized coordinates z; any other density has one component, with z = x. */
#ifndef UND_GUIDANCE_CUBATURE_H
#define UND_GUIDANCE_CUBATURE_H

#include "lib/guidance/conditional.h"

typedef struct und_cubature_point {
    size_t component;
    double z[UND_MAX_CUBATURE_DIM];
} und_cubature_point;

typedef struct und_cubature_cell {
    und_cubature_point best_node; /* the node with the largest integrand */
    double lower[UND_MAX_CUBATURE_DIM], size[UND_MAX_CUBATURE_DIM];
    double log_mass, log_error;
    size_t split_axis;                                                 /* has the largest error */
    double mean[UND_MAX_CUBATURE_DIM], variance[UND_MAX_CUBATURE_DIM]; /* of x within the cell */
} und_cubature_cell;

typedef struct und_cubature {
    const und_data *prior;
    und_evidence evidence;
    const double *observation;
    size_t cell_count;
    und_cubature_cell *cells;
} und_cubature;

/* The grid covers this many standard deviations on each side of a component's mean. */
static constexpr double und_cubature_radius = 4096;

/* Fills the cells, which `arena` owns. Returns the estimated relative error. */
double und_cubature_integrate(und_cubature *cubature, und_arena *arena);

/* Any thread. Fills x[dim][width] and the log-integrand out[width] at points[width]. */
void und_cubature_evaluate(const und_cubature *cubature, const und_tile *tile,
                           const und_cubature_point *points, double *x, double *out);

#endif
