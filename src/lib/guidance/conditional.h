/* Distributions that are conditioned on evidence in closed form or by quadrature. */
#ifndef UND_GUIDANCE_CONDITIONAL_H
#define UND_GUIDANCE_CONDITIONAL_H

#include <undiffuse/guide.h>
#include <undiffuse/mixture.h>

enum { UND_MAX_CUBATURE_DIM = 3 };

typedef struct und_conditioning_problem {
    const und_data *prior;
    const und_evidence *evidence;
    const double *observation; /* [evidence->rows] if all particles share it, else nullptr */
    und_arena *arena;
} und_conditioning_problem;

typedef struct und_conditional {
    const void *self;
    /* Any thread. Samples x[dim][width] given observed[rows][width], using draw indices from
     * UND_DRAW_DATA. */
    void (*draw)(const void *self, const und_tile *tile, const double *observed, double *x);

    /* The rest is set only for a shared observation. */
    double log_evidence;
    const double *mean, *variance; /* [dim]; nullptr if the observation has probability 0 */
    const und_mixture *mixture;    /* or nullptr */
} und_conditional;

typedef enum und_conditioning_status {
    UND_CONDITIONED,
    UND_NO_CLOSED_FORM,
    UND_ZERO_EVIDENCE,     /* r is 0 on the whole support of the prior */
    UND_INFINITE_EVIDENCE, /* the integral of p r diverges */
} und_conditioning_status;

/* Selects one of the functions below. */
und_conditioning_status und_condition(const und_conditioning_problem *problem,
                                      und_conditional *conditional);
/* Whether und_condition has a method for this prior and evidence. */
bool und_can_condition(const und_conditioning_problem *problem);

/* The prior is a set of rows or a mixture of point masses. */
und_conditioning_status und_condition_finite_set(const und_conditioning_problem *problem,
                                                 und_conditional *conditional);
/* The prior is a mixture, and the evidence is linear. */
und_conditioning_status und_condition_mixture(const und_conditioning_problem *problem,
                                              und_conditional *conditional);
/* The prior is a mixture or a density in up to UND_MAX_CUBATURE_DIM dimensions. */
und_conditioning_status und_condition_by_cubature(const und_conditioning_problem *problem,
                                                  und_conditional *conditional);

/* Returns the posterior as data, or nullptr if it has no moments. */
const und_data *und_conditional_create_data(const und_conditional *conditional,
                                            const und_conditioning_problem *problem);

/* Returns values[count] repeated in each lane, as [count][width]. */
double *und_broadcast_rows(const und_tile *tile, size_t count, const double *values);
/* Converts log_weights[count] to weights that sum to 1, and returns the log of their former sum. */
double und_normalize_log_weights(size_t count, double *log_weights);
/* Returns the running sums of weights[count]. */
const double *und_accumulate_weights(size_t count, const double *weights, und_arena *arena);
/* Returns the index whose interval contains the uniform variate u; its weight is positive. */
size_t und_find_cumulative_index(size_t count, const double *cumulative_weights, double u);

#endif
