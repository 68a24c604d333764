/* Dense linear algebra on row-major arrays. Each call stays on the calling thread. */
#ifndef UNDIFFUSE_MATRIX_H
#define UNDIFFUSE_MATRIX_H

#include <undiffuse/memory.h>

/* An operand of a matrix product. `stride` is the row stride as stored, before transposition. */
typedef struct und_factor {
    const float *values;
    size_t stride;
    bool transposed;
} und_factor;

/* GEMM: c[m][n] = a[m][k] b[k][n] + beta c. An entry's rounding may depend on m, n and its
 * position. */
UND_API void und_matrix_product(size_t m, size_t n, size_t k, und_factor a, und_factor b,
                                float beta, float *c, size_t c_stride);

/* out[rows][width] = matrix[rows][columns] x[columns][width], lane by lane. When `transposed`,
 * the matrix is stored [columns][rows]. `width` is a multiple of UND_LANES. */
UND_API void und_matrix_apply(size_t rows, size_t columns, const double *matrix, bool transposed,
                              size_t width, const double *x, double *out);

/* Diagonalizes a symmetric matrix[n][n]. eigenvalues[n] are in descending order, and each row of
 * eigenvectors[n][n] is an eigenvector. */
UND_API void und_symmetric_eigen(size_t n, const double *matrix, double *eigenvalues,
                                 double *eigenvectors);

/* Diagonalizes the sum of r r^T over rows[count][dim], in O(count dim min(count, dim)) time. Fills
 * eigenvalues[dim] in descending order, with 0 for those within rounding of it, and the leading
 * eigenvectors axes[rank][dim]. Returns rank, which is at most max_rank, `count` and `dim`. */
UND_API size_t und_compute_principal_axes(size_t count, size_t dim, const double *rows,
                                          size_t max_rank, double *eigenvalues, double *axes);

UND_API double und_compute_dot_product(size_t count, const double *a, const double *b);

#endif
