/* Factor analysis by expectation maximization (Rubin and Thayer 1982). */
#include "lib/nn/factor_analysis.h"

#include <undiffuse/matrix.h>

#include <math.h>

enum { MAX_RANK = UND_MAX_FACTOR_COUNT, MAX_ITERATIONS = 20 };
/* EM stops when an iteration lowers the deviance by less than this per column. */
static constexpr double deviance_tolerance = 0.1;

typedef struct factor_fit {
    const und_fit_rows *rows;
    size_t rank;
    const double *mean;
    double *noise_variances, *loadings;
} factor_fit;

/* Inverts the positive definite matrix[n][n] in place, and returns its log-determinant. */
static double invert_matrix(size_t n, double *matrix)
{
    double values[MAX_RANK], vectors[MAX_RANK * MAX_RANK], log_determinant = 0;
    und_symmetric_eigen(n, matrix, values, vectors);
    und_fill(n * n, 0, matrix);
    for (size_t a = 0; a < n; a++) {
        log_determinant += log(values[a]);
        for (size_t i = 0; i < n * n; i++)
            matrix[i] += vectors[a * n + i / n] * vectors[a * n + i % n] / values[a];
    }
    return log_determinant;
}

/* Returns the deviance, -2 log-likelihood up to a constant, of the parameters before the update. */
static double run_iteration(const factor_fit *fit, und_arena *arena)
{
    const size_t dim = fit->rows->dim, rank = fit->rank;
    const double count = (double)fit->rows->count;
    const und_mark mark = und_arena_mark(arena);
    double *weighted = und_take(arena, rank * dim, sizeof(double));
    double *cross = und_alloc(arena, rank * dim, sizeof(double));
    double *squares = und_alloc(arena, dim, sizeof(double));
    double *offset = und_take(arena, dim, sizeof(double));
    double covariance[MAX_RANK * MAX_RANK] = {}, moments[MAX_RANK * MAX_RANK] = {};
    for (size_t i = 0; i < rank * dim; i++)
        weighted[i] = fit->loadings[i] / fit->noise_variances[i % dim];
    for (size_t i = 0; i < rank * rank; i++)
        covariance[i] =
            (i / rank == i % rank) +
            und_compute_dot_product(dim, weighted + i / rank * dim, fit->loadings + i % rank * dim);
    double deviance = count * invert_matrix(rank, covariance);

    for (size_t row = 0; row < fit->rows->count; row++) {
        double projections[MAX_RANK] = {}, factors[MAX_RANK];
        und_combine2(dim, 1, fit->rows->values + row * dim, -1, fit->mean, offset);
        for (size_t i = 0; i < dim; i++)
            squares[i] += offset[i] * offset[i];
        for (size_t a = 0; a < rank; a++)
            projections[a] = und_compute_dot_product(dim, weighted + a * dim, offset);
        for (size_t a = 0; a < rank; a++) {
            factors[a] = und_compute_dot_product(rank, covariance + a * rank, projections);
            deviance -= factors[a] * projections[a];
            und_combine2(dim, 1, cross + a * dim, factors[a], offset, cross + a * dim);
        }
        for (size_t i = 0; i < rank * rank; i++)
            moments[i] += covariance[i] + factors[i / rank] * factors[i % rank];
    }

    invert_matrix(rank, moments);
    for (size_t i = 0; i < dim; i++) {
        deviance += count * log(fit->noise_variances[i]) + squares[i] / fit->noise_variances[i];
        for (size_t a = 0; a < rank; a++) {
            double loading = 0;
            for (size_t b = 0; b < rank; b++)
                loading += moments[a * rank + b] * cross[b * dim + i];
            fit->loadings[a * dim + i] = loading;
            squares[i] -= loading * cross[a * dim + i];
        }
        fit->noise_variances[i] = fmax(squares[i], 0) / count + fit->rows->min_variance;
    }
    und_arena_rewind(arena, mark);
    return deviance;
}

/* Starts from the leading axes of `gaussian`, and returns the deviance. */
static double fit_factors(const factor_fit *fit, const und_mixture *gaussian, und_arena *arena)
{
    const size_t dim = gaussian->dim;
    const double residual = gaussian->variances[dim - 1];
    und_fill(dim, residual, fit->noise_variances);
    for (size_t a = 0; a < fit->rank; a++)
        und_scale(dim, sqrt(fmax(gaussian->variances[a] - residual, 0)), gaussian->axes + a * dim,
                  fit->loadings + a * dim);
    double deviance = INFINITY;
    for (size_t iteration = 0; iteration < MAX_ITERATIONS; iteration++) {
        const double previous = deviance;
        deviance = run_iteration(fit, arena);
        if (!(previous - deviance > deviance_tolerance * (double)dim))
            break;
    }
    return deviance;
}

/* The loadings are defined up to a rotation. */
static double count_free_loadings(size_t dim, size_t rank)
{
    return (double)rank * ((double)dim - ((double)rank - 1) / 2);
}

und_factor_model und_factor_model_fit(const und_fit_rows *rows, const und_mixture *gaussian,
                                      und_arena *arena)
{
    const size_t dim = rows->dim;
    double best_criterion = 2 * (count_free_loadings(dim, gaussian->rank) + 1);
    for (size_t i = 0; i < dim; i++)
        best_criterion += (double)rows->count * (log(gaussian->variances[i]) + 1);
    und_factor_model best = {};
    double previous = INFINITY;
    for (size_t rank = 1; rank <= und_smaller(gaussian->rank, MAX_RANK); rank++) {
        const factor_fit fit = {rows, rank, gaussian->means, und_take(arena, dim, sizeof(double)),
                                und_take(arena, rank * dim, sizeof(double))};
        const double criterion =
            fit_factors(&fit, gaussian, arena) + 2 * (count_free_loadings(dim, rank) + (double)dim);
        if (!(criterion < previous))
            break;
        previous = criterion;
        if (criterion < best_criterion) {
            best_criterion = criterion;
            best = (und_factor_model){dim, rank, fit.mean, fit.noise_variances, fit.loadings};
        }
    }
    return best;
}
