/* A matrix times each lane of a tile, in double, which the matrix library does not support. Every
 * entry is summed in column order, so its rounding depends on neither its lane nor the tile's
 * width. */
#include <undiffuse/matrix.h>
#include <undiffuse/simd.h>

/* The sums of one block fill twelve of AVX2's sixteen registers. */
enum { BLOCK_ROWS = 6, BLOCK_LANES = UND_LANES / 2 };

typedef struct product_shape {
    size_t columns, width;
    size_t row_stride, column_stride; /* of the matrix */
} product_shape;

UND_INLINE void apply_block(product_shape shape, size_t rows, const double *matrix, const double *x,
                            double *out)
{
    double sums[BLOCK_ROWS][BLOCK_LANES];
#pragma GCC unroll 8
    for (size_t row = 0; row < rows; row++) {
#pragma omp simd
        for (size_t lane = 0; lane < BLOCK_LANES; lane++)
            sums[row][lane] = matrix[row * shape.row_stride] * x[lane];
    }
    for (size_t column = 1; column < shape.columns; column++) {
#pragma GCC unroll 8
        for (size_t row = 0; row < rows; row++) {
            double entry = matrix[row * shape.row_stride + column * shape.column_stride];
#pragma omp simd
            for (size_t lane = 0; lane < BLOCK_LANES; lane++)
                sums[row][lane] += entry * x[column * shape.width + lane];
        }
    }
#pragma GCC unroll 8
    for (size_t row = 0; row < rows; row++) {
#pragma omp simd
        for (size_t lane = 0; lane < BLOCK_LANES; lane++) /* a plain copy becomes a slow memcpy */
            out[row * shape.width + lane] = sums[row][lane] + 0;
    }
}

/* Processes every full block of `block_rows` rows from `row` on, and returns the next row. */
UND_INLINE size_t apply_blocks(product_shape shape, size_t block_rows, size_t row, size_t rows,
                               const double *matrix, const double *x, double *out)
{
    for (; row + block_rows <= rows; row += block_rows)
        for (size_t lane = 0; lane < shape.width; lane += BLOCK_LANES)
            apply_block(shape, block_rows, matrix + row * shape.row_stride, x + lane,
                        out + row * shape.width + lane);
    return row;
}

UND_VECTORISED void und_matrix_apply(size_t rows, size_t columns, const double *matrix,
                                     bool transposed, size_t width, const double *x, double *out)
{
    product_shape shape = {.columns = columns,
                           .width = width,
                           .row_stride = transposed ? 1 : columns,
                           .column_stride = transposed ? rows : 1};
    size_t row = apply_blocks(shape, BLOCK_ROWS, 0, rows, matrix, x, out);
    row = apply_blocks(shape, 2, row, rows, matrix, x, out);
    apply_blocks(shape, 1, row, rows, matrix, x, out);
}
