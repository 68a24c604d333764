/* The only conversion between the prediction types of models. */
#include <undiffuse/model.h>

#include <string.h>

/* Limits the scratch memory of an exact divergence in high dimensions. */
enum { MAX_PROBE_BATCH = 8 };

typedef struct conversion_weights {
    double x_weight, prediction_weight;
} conversion_weights;

/* Expresses `requested` as x_weight * x + prediction_weight * `predicted`, where x = alpha D -
 * sigma^2 s. Where alpha or sigma is 0, `predicted` may itself be a multiple of x; then only
 * multiples of `predicted` and of x can be expressed. */
static conversion_weights compute_conversion(und_blend requested, und_blend predicted,
                                             const und_instant *at)
{
    double variance = at->sigma * at->sigma;
    if (requested.clean * predicted.score == requested.score * predicted.clean) {
        if (predicted.score != 0)
            return (conversion_weights){.prediction_weight = requested.score / predicted.score};
        if (predicted.clean != 0)
            return (conversion_weights){.prediction_weight = requested.clean / predicted.clean};
    }
    if (at->alpha * requested.score == -variance * requested.clean)
        return (conversion_weights){.x_weight = at->alpha > 0 ? requested.clean / at->alpha
                                                              : -requested.score / variance};

    double determinant = at->alpha * predicted.score + variance * predicted.clean;
    return (conversion_weights){
        .x_weight =
            (requested.clean * predicted.score - requested.score * predicted.clean) / determinant,
        .prediction_weight =
            (at->alpha * requested.score + variance * requested.clean) / determinant,
    };
}

/* values = a x + b values, for [rows][width] and weights [width]. */
UND_VECTORISED static void combine_rows(size_t rows, size_t width, const double *a, const double *x,
                                        const double *b, double *values)
{
    for (size_t row = 0; row < rows; row++, x += width, values += width) {
#pragma omp simd
        for (size_t lane = 0; lane < width; lane++)
            values[lane] = a[lane] * x[lane] + b[lane] * values[lane];
    }
}

static void convert_prediction(const und_model *model, const und_tile *tile, const und_query *query)
{
    double *x_weight = und_scratch(tile, 1);
    double *prediction_weight = und_scratch(tile, 1);
    for (size_t lane = 0; lane < und_distinct_times(tile); lane++) {
        und_instant at = {.alpha = tile->alpha[lane], .sigma = tile->sigma[lane]};
        if (model->predicts == UND_VELOCITY) /* the tile does not carry the rates */
            at = und_process_at(model->process, tile->t[lane]);
        und_blend requested = {query->clean_weight[lane], query->score_weight[lane]};
        conversion_weights weights =
            compute_conversion(requested, und_blend_of(model->predicts, &at), &at);
        x_weight[lane] = weights.x_weight;
        prediction_weight[lane] = weights.prediction_weight;
    }
    if (tile->shared_time && x_weight[0] == 0 && prediction_weight[0] == 1)
        return;
    und_spread(tile, x_weight);
    und_spread(tile, prediction_weight);

    combine_rows(tile->dim, tile->width, x_weight, query->x, prediction_weight, query->out);
    if (query->pullback)
        combine_rows(query->probes * tile->dim, tile->width, x_weight, query->cotangent,
                     prediction_weight, query->pullback);
    if (query->divergence) {
        double *identity_divergence = und_scratch(tile, 1);
        und_fill(tile->width, (double)tile->dim, identity_divergence);
        combine_rows(1, tile->width, x_weight, identity_divergence, prediction_weight,
                     query->divergence);
    }
}

static void call_model(const und_model *model, const und_tile *tile, const und_query *query)
{
    und_mark mark = und_arena_mark(tile->scratch);
    model->evaluate(model->self, tile, query);
    und_arena_rewind(tile->scratch, mark);
}

/* Sums the Jacobian's diagonal from the pullbacks of the coordinate axes. */
static void compute_jacobian_trace(const und_model *model, const und_tile *tile, und_query query,
                                   double *divergence)
{
    size_t dim = tile->dim;
    size_t width = tile->width;
    size_t batch_size = und_smaller(dim, MAX_PROBE_BATCH);
    double *basis_vectors = und_scratch(tile, batch_size * dim);
    query.cotangent = basis_vectors;
    query.pullback = und_scratch(tile, batch_size * dim);
    und_fill(width, 0, divergence);

    for (size_t first = 0; first < dim; first += batch_size) {
        query.probes = und_smaller(dim - first, batch_size);
        memset(basis_vectors, 0, query.probes * dim * width * sizeof *basis_vectors);
        for (size_t probe = 0; probe < query.probes; probe++)
            und_fill(width, 1, basis_vectors + (probe * dim + first + probe) * width);
        call_model(model, tile, &query);
        for (size_t probe = 0; probe < query.probes; probe++)
            und_combine2(width, 1, divergence, 1,
                         query.pullback + (probe * dim + first + probe) * width, divergence);
    }
}

void und_model_evaluate(const und_model *model, const und_tile *tile, const und_query *query)
{
    und_mark mark = und_arena_mark(tile->scratch);
    if (query->divergence && !model->has_divergence) {
        und_query base_query = *query;
        base_query.divergence = nullptr;
        compute_jacobian_trace(model, tile, base_query, query->divergence);
        if (query->pullback)
            call_model(model, tile, &base_query);
    } else {
        call_model(model, tile, query);
    }
    if (model->predicts != UND_BLEND)
        convert_prediction(model, tile, query);
    und_arena_rewind(tile->scratch, mark);
}

void und_model_blend(const und_model *model, und_tile *tile, const und_instant *at,
                     und_blend coefficients, und_query query)
{
    und_mark mark = und_arena_mark(tile->scratch);
    double *clean_weight = und_scratch(tile, 1);
    double *score_weight = und_scratch(tile, 1);
    und_fill(tile->width, coefficients.clean, clean_weight);
    und_fill(tile->width, coefficients.score, score_weight);
    query.clean_weight = clean_weight;
    query.score_weight = score_weight;
    und_tile_set_time(tile, at);
    und_model_evaluate(model, tile, &query);
    und_arena_rewind(tile->scratch, mark);
}
