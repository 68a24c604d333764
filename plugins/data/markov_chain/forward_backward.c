/* The leave-one-out posterior of a noised Markov chain, in O(length K^2). With evidence e_i,
 *
 *     F_{i+1} = (F_i e_i) P,    B_i = P (e_{i+1} B_{i+1}),    mu_i is proportional to F_i B_i */
#include "data/markov_chain/markov_chain.h"

#include <undiffuse/matrix.h>

typedef struct forward_backward {
    const markov_chain *chain;
    const und_process *process;
} forward_backward;

/* UND_LANES lanes of a tile. Messages are [K][UND_LANES]. */
typedef struct lane_group {
    size_t symbol_count, width;
    const double *symbol, *mismatch; /* [dim][width], from the group's first lane */
    double is_impossible[UND_LANES];
} lane_group;

/* Normalizes out[K][UND_LANES]. A lane that sums to 0 becomes uniform, and is marked. */
UND_INLINE void normalize(lane_group *group, double *out)
{
    double scale[UND_LANES] = {}, offset[UND_LANES];
    for (size_t k = 0; k < group->symbol_count; k++) {
#pragma omp simd
        for (size_t lane = 0; lane < UND_LANES; lane++)
            scale[lane] += out[k * UND_LANES + lane];
    }
#pragma omp simd
    for (size_t lane = 0; lane < UND_LANES; lane++) {
        const bool is_possible = scale[lane] > 1e-300;
        group->is_impossible[lane] += is_possible ? 0 : 1;
        offset[lane] = is_possible ? 0 : 1 / (double)group->symbol_count;
        scale[lane] = is_possible ? 1 / scale[lane] : 0;
    }
    for (size_t k = 0; k < group->symbol_count; k++)
#pragma omp simd
        for (size_t lane = 0; lane < UND_LANES; lane++)
            out[k * UND_LANES + lane] = out[k * UND_LANES + lane] * scale[lane] + offset[lane];
}

UND_INLINE void apply_evidence(lane_group *group, size_t site, const double *message, double *out)
{
    const double *symbol = group->symbol + site * group->width;
    const double *mismatch = group->mismatch + site * group->width;
    for (size_t k = 0; k < group->symbol_count; k++)
#pragma omp simd
        for (size_t lane = 0; lane < UND_LANES; lane++) {
            const double factor = mismatch[lane];
            out[k * UND_LANES + lane] =
                message[k * UND_LANES + lane] * (symbol[lane] == (double)k ? 1 : factor);
        }
    normalize(group, out);
}

UND_VECTORISED static void predict_symbols(const void *fields, const und_tile *tile,
                                           const und_symbol_query *query)
{
    const forward_backward *self = fields;
    const double *transition = self->chain->rows;
    const size_t count = self->chain->symbol_count;
    const size_t size = count * UND_LANES;
    const und_symbol_evidence evidence =
        und_categorical_compute_evidence(self->process, tile, query);
    double *forward = und_take(tile->scratch, (tile->dim + 2) * size, sizeof *forward);
    double *backward = forward + tile->dim * size;
    double *product = backward + size;
    for (size_t first = 0; first < tile->width; first += UND_LANES) {
        lane_group group = {
            count, tile->width, evidence.symbol + first, evidence.mismatch + first, {}};
        for (size_t i = 0; i < size; i++) {
            forward[i] = transition[count * count + i / UND_LANES];
            backward[i] = 1;
        }
        for (size_t site = 0; site + 1 < tile->dim; site++) {
            apply_evidence(&group, site, forward + site * size, product);
            und_matrix_apply(count, count, transition, true, UND_LANES, product,
                             forward + (site + 1) * size);
        }
        for (size_t site = tile->dim; site-- > 0;) {
            float *mu = query->probabilities + site * count * tile->width + first;
#pragma omp simd
            for (size_t i = 0; i < size; i++)
                product[i] = forward[site * size + i] * backward[i];
            normalize(&group, product);
            for (size_t k = 0; k < count; k++)
#pragma omp simd
                for (size_t lane = 0; lane < UND_LANES; lane++)
                    mu[k * tile->width + lane] = (float)product[k * UND_LANES + lane];
            apply_evidence(&group, site, backward, product);
            und_matrix_apply(count, count, transition, false, UND_LANES, product, backward);
        }
        for (size_t lane = 0; query->used_fallback && lane < UND_LANES; lane++)
            if (group.is_impossible[lane] > 0)
                query->used_fallback[first + lane] = 1;
    }
}

void create_forward_backward_model(const markov_chain *chain, const und_setup *setup,
                                   und_model *model)
{
    model->self = und_copy(setup->arena, &(forward_backward){chain, setup->process}, 1,
                           sizeof(forward_backward));
    model->predict_symbols = predict_symbols;
}
