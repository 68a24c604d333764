#include "app/stages/train/muon.h"

#include <math.h>
#include <string.h>
#include <undiffuse/matrix.h>

enum { MIN_MATRIX_DIMENSION = 8, ITERATION_COUNT = 5 };

/* Newton-Schulz iterations of a s + b s^3 + c s^5 map all singular values above 0.002 to about 1.
 */
static constexpr float a = 3.4445F;
static constexpr float b = -4.7750F;
static constexpr float c = 2.0315F;
/* The root mean square of a typical Adam update, so that one learning rate works for both methods
 * (Liu et al. 2025). */
static constexpr double adam_update_rms = 0.2;

bool und_muon_supports_layer(const und_layer *layer)
{
    const und_layer_matrix *matrix = &layer->matrix;
    return !layer->time_only && matrix->rows >= MIN_MATRIX_DIMENSION &&
           matrix->blocks * matrix->columns >= MIN_MATRIX_DIMENSION;
}

/* x[row_count][column_count] must have a norm of at most 1. The Gram matrix is formed over the
 * shorter dimension. */
static const float *orthogonalize_matrix(size_t row_count, size_t column_count, float *x,
                                         und_arena *arena)
{
    const bool is_wide = row_count <= column_count;
    const size_t gram_size = is_wide ? row_count : column_count;
    float *gram = und_take(arena, gram_size * gram_size, sizeof *gram);
    float *factor = und_take(arena, gram_size * gram_size, sizeof *factor);
    float *next = und_take(arena, row_count * column_count, sizeof *next);
    for (int iteration = 0; iteration < ITERATION_COUNT; iteration++) {
        und_matrix_product(gram_size, gram_size, is_wide ? column_count : row_count,
                           (und_factor){x, column_count, !is_wide},
                           (und_factor){x, column_count, is_wide}, 0, gram, gram_size);
        memcpy(factor, gram, gram_size * gram_size * sizeof *gram);
        const und_factor gram_operand = {gram, gram_size, false};
        und_matrix_product(gram_size, gram_size, gram_size, gram_operand, gram_operand, b / c,
                           factor, gram_size);
        for (size_t i = 0; i < gram_size * gram_size; i++)
            factor[i] *= c;
        for (size_t i = 0; i < gram_size; i++)
            factor[i * gram_size + i] += a;
        const und_factor x_operand = {x, column_count, false},
                         polynomial = {factor, gram_size, false};
        und_matrix_product(row_count, column_count, gram_size, is_wide ? polynomial : x_operand,
                           is_wide ? x_operand : polynomial, 0, next, column_count);
        float *previous = x;
        x = next;
        next = previous;
    }
    return x;
}

/* Returns the weight offset of one contiguous segment of `columns` values in the matrix
 * [rows][blocks][columns]. */
UND_INLINE size_t get_segment_offset(const und_layer *layer, size_t segment)
{
    const und_layer_matrix *matrix = &layer->matrix;
    return layer->first_weight + segment % matrix->blocks * matrix->block_step +
           segment / matrix->blocks * matrix->columns;
}

UND_VECTORISED void und_muon_update_layer(const und_layer *layer, const float *const directions[2],
                                          const float coefficients[2], float rate, float *weights)
{
    const size_t row_count = layer->matrix.rows, segment_length = layer->matrix.columns;
    const size_t segment_count = row_count * layer->matrix.blocks,
                 column_count = layer->matrix.blocks * segment_length;
    und_arena *arena = und_arena_new();
    float *x = und_take(arena, segment_count * segment_length, sizeof *x);
    for (size_t segment = 0; segment < segment_count; segment++) {
        const size_t offset = get_segment_offset(layer, segment);
        for (size_t i = 0; i < segment_length; i++)
            x[segment * segment_length + i] = coefficients[0] * directions[0][offset + i] +
                                              coefficients[1] * directions[1][offset + i];
    }
    float sum_of_squares = 0;
#pragma omp simd reduction(+ : sum_of_squares)
    for (size_t i = 0; i < segment_count * segment_length; i++)
        sum_of_squares += x[i] * x[i];
    if (isnormal(sum_of_squares)) {
        const float inverse_norm = 1 / sqrtf(sum_of_squares);
        for (size_t i = 0; i < segment_count * segment_length; i++)
            x[i] *= inverse_norm;
        const float *update = orthogonalize_matrix(row_count, column_count, x, arena);
        const float update_scale =
            (float)(rate * adam_update_rms *
                    sqrt(row_count > column_count ? row_count : column_count));
        for (size_t segment = 0; segment < segment_count; segment++) {
            float *segment_weights = weights + get_segment_offset(layer, segment);
            for (size_t i = 0; i < segment_length; i++)
                segment_weights[i] -= update_scale * update[segment * segment_length + i];
        }
    }
    und_arena_free(arena);
}
