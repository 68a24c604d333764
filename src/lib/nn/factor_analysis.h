/* A Gaussian whose covariance is W W^T plus a diagonal matrix of per-column noise variances. */
#ifndef UND_NN_FACTOR_ANALYSIS_H
#define UND_NN_FACTOR_ANALYSIS_H

#include <undiffuse/mixture.h>
#include <undiffuse/mixture_fit.h>

/* An evaluation costs dim rank^2 / 2 multiplications per lane. */
enum { UND_MAX_FACTOR_COUNT = 16 };

typedef struct und_factor_model {
    size_t dim, rank;
    const double *mean, *noise_variances; /* [dim] */
    const double *loadings;               /* [rank][dim]: the columns of W */
} und_factor_model;

/* `gaussian` is the probabilistic PCA of `rows`. Returns a model of at most its rank, or of rank 0
 * if none has a lower Akaike information criterion. */
und_factor_model und_factor_model_fit(const und_fit_rows *rows, const und_mixture *gaussian,
                                      und_arena *arena);

/* Any thread. Fills query->out and query->pullback. */
void und_factor_model_evaluate(const und_factor_model *model, const und_tile *tile,
                               const und_query *query);

#endif
