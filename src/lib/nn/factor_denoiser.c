/* The denoiser and score of a factor model, by the Woodbury identity. With the diagonal precisions
 * P = 1 / (alpha^2 noise_variances + sigma^2), each lane solves (I + alpha^2 W^T P W) z = W^T P r.
 */
#include "lib/nn/factor_analysis.h"

#include <math.h>

typedef struct factor_system {
    const und_factor_model *model;
    const und_tile *tile;
    double *precisions; /* [dim][width] */
    double *cholesky;   /* [rank][rank][width]: the lower triangle */
} factor_system;

/* out[width] += factor * a[width] * b[width] */
UND_INLINE void add_products(size_t width, double factor, const double *a, const double *b,
                             double *out)
{
#pragma omp simd
    for (size_t lane = 0; lane < width; lane++)
        out[lane] += factor * a[lane] * b[lane];
}

UND_VECTORISED static void factorize_system(const factor_system *self)
{
    const und_factor_model *model = self->model;
    const size_t dim = model->dim, rank = model->rank, width = self->tile->width;
    const double *alpha = self->tile->alpha, *sigma = self->tile->sigma;
    double *squared_alpha = und_scratch(self->tile, 1), *lower = self->cholesky;
    und_fill(width, 0, squared_alpha);
    add_products(width, 1, alpha, alpha, squared_alpha);
    for (size_t i = 0; i < dim; i++)
#pragma omp simd
        for (size_t lane = 0; lane < width; lane++)
            self->precisions[i * width + lane] =
                1 / (squared_alpha[lane] * model->noise_variances[i] + sigma[lane] * sigma[lane]);
    for (size_t a = 0; a < rank; a++)
        for (size_t b = 0; b <= a; b++) {
            double *entry = lower + (a * rank + b) * width;
            und_fill(width, a == b, entry);
            for (size_t i = 0; i < dim; i++)
                add_products(width, model->loadings[a * dim + i] * model->loadings[b * dim + i],
                             squared_alpha, self->precisions + i * width, entry);
            for (size_t k = 0; k < b; k++)
                add_products(width, -1, lower + (a * rank + k) * width,
                             lower + (b * rank + k) * width, entry);
            for (size_t lane = 0; lane < width; lane++)
                entry[lane] =
                    a == b ? sqrt(entry[lane]) : entry[lane] / lower[(b * rank + b) * width + lane];
        }
}

/* Writes z[rank][width] for the offsets r[dim][width]. */
UND_VECTORISED static void solve_factors(const factor_system *self, const double *r, double *z)
{
    const size_t dim = self->model->dim, rank = self->model->rank, width = self->tile->width;
    und_fill(rank * width, 0, z);
    for (size_t a = 0; a < rank; a++) {
        for (size_t i = 0; i < dim; i++)
            add_products(width, self->model->loadings[a * dim + i], self->precisions + i * width,
                         r + i * width, z + a * width);
        for (size_t b = 0; b < a; b++)
            add_products(width, -1, self->cholesky + (a * rank + b) * width, z + b * width,
                         z + a * width);
        for (size_t lane = 0; lane < width; lane++)
            z[a * width + lane] /= self->cholesky[(a * rank + a) * width + lane];
    }
    for (size_t a = rank; a-- > 0;) {
        for (size_t b = a + 1; b < rank; b++)
            add_products(width, -1, self->cholesky + (b * rank + a) * width, z + b * width,
                         z + a * width);
        for (size_t lane = 0; lane < width; lane++)
            z[a * width + lane] /= self->cholesky[(a * rank + a) * width + lane];
    }
}

/* Multiplies r[dim][width] in place by the prediction's Jacobian, which is symmetric. */
UND_VECTORISED static void apply_jacobian(const factor_system *self, const und_query *query,
                                          double *r)
{
    const und_factor_model *model = self->model;
    const size_t width = self->tile->width;
    const double *alpha = self->tile->alpha;
    double *z = und_scratch(self->tile, model->rank), *signal = und_scratch(self->tile, 1);
    solve_factors(self, r, z);
    for (size_t i = 0; i < model->dim; i++, r += width) {
        und_fill(width, 0, signal);
        for (size_t a = 0; a < model->rank; a++)
            und_combine2(width, 1, signal, model->loadings[a * model->dim + i], z + a * width,
                         signal);
#pragma omp simd
        for (size_t lane = 0; lane < width; lane++) {
            const double score = self->precisions[i * width + lane] *
                                 (alpha[lane] * alpha[lane] * signal[lane] - r[lane]);
            r[lane] = query->clean_weight[lane] * alpha[lane] *
                          (signal[lane] - model->noise_variances[i] * score) +
                      query->score_weight[lane] * score;
        }
    }
}

void und_factor_model_evaluate(const und_factor_model *model, const und_tile *tile,
                               const und_query *query)
{
    const size_t width = tile->width, size = model->dim * width;
    const factor_system system = {model, tile, und_scratch(tile, model->dim),
                                  und_scratch(tile, model->rank * model->rank)};
    factorize_system(&system);
    for (size_t i = 0; i < model->dim; i++)
        und_combine2(width, 1, query->x + i * width, -model->mean[i], tile->alpha,
                     query->out + i * width);
    apply_jacobian(&system, query, query->out);
    for (size_t i = 0; i < model->dim; i++)
        und_combine2(width, 1, query->out + i * width, model->mean[i], query->clean_weight,
                     query->out + i * width);
    for (size_t probe = 0; query->pullback && probe < query->probes; probe++) {
        und_scale(size, 1, query->cotangent + probe * size, query->pullback + probe * size);
        apply_jacobian(&system, query, query->pullback + probe * size);
    }
}
