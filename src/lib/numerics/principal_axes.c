/* The principal axes of a set of rows, from the smaller of their two Gram matrices. */
#include <undiffuse/array_math.h>
#include <undiffuse/matrix.h>
#include <undiffuse/simd.h>

#include <float.h>
#include <math.h>

/* An axis from the rows' Gram matrix loses orthogonality in proportion to the largest eigenvalue
 * over its own, so below this ratio it is orthogonalized again. */
static constexpr double reorthogonalization_ratio = 1e-4;
/* A panel of this many columns stays in the cache. */
enum { PANEL_WIDTH = 4 * UND_LANES };

/* out[rows][columns] = a[rows][inner] b[inner][columns]. Either operand may be stored transposed.
 */
static void multiply(size_t rows, size_t inner, size_t columns, const double *a, bool a_transposed,
                     const double *b, bool b_transposed, double *out)
{
    und_arena *arena = und_arena_new();
    double *panel = und_alloc(arena, inner * PANEL_WIDTH, sizeof *panel);
    double *product = und_take(arena, rows * PANEL_WIDTH, sizeof *product);
    for (size_t first = 0; first < columns; first += PANEL_WIDTH) {
        const size_t count = und_smaller(columns - first, PANEL_WIDTH);
        const size_t width = und_round_up(count, UND_LANES);
        for (size_t i = 0; i < inner; i++)
            for (size_t j = 0; j < count; j++)
                panel[i * width + j] =
                    b[b_transposed ? (first + j) * inner + i : i * columns + first + j];
        und_matrix_apply(rows, inner, a, a_transposed, width, panel, product);
        for (size_t i = 0; i < rows; i++)
            und_scale(count, 1, product + i * width, out + i * columns + first);
    }
    und_arena_free(arena);
}

size_t und_compute_principal_axes(size_t count, size_t dim, const double *rows, size_t max_rank,
                                  double *eigenvalues, double *axes)
{
    const bool is_wide = count < dim;
    const size_t order = und_smaller(count, dim);
    und_arena *arena = und_arena_new();
    double *gram = und_take(arena, order * order, sizeof *gram);
    double *vectors = und_take(arena, order * order, sizeof *vectors);
    multiply(order, und_larger(count, dim), order, rows, !is_wide, rows, is_wide, gram);
    und_fill(dim, 0, eigenvalues);
    und_symmetric_eigen(order, gram, eigenvalues, vectors);
    for (size_t i = order; i-- > 0;)
        if (!(eigenvalues[i] > (double)order * DBL_EPSILON * eigenvalues[0]))
            eigenvalues[i] = 0;

    size_t rank = und_smaller(order, max_rank);
    while (is_wide && rank > 0 && eigenvalues[rank - 1] == 0)
        rank--;
    if (is_wide)
        multiply(rank, count, dim, vectors, false, rows, false, axes);
    else
        und_scale(rank * dim, 1, vectors, axes);
    for (size_t i = 0; is_wide && i < rank; i++) {
        double *axis = axes + i * dim;
        const bool is_inaccurate = eigenvalues[i] < reorthogonalization_ratio * eigenvalues[0];
        for (const double *other = axes; is_inaccurate && other < axis; other += dim)
            und_combine2(dim, 1, axis, -und_compute_dot_product(dim, axis, other), other, axis);
        und_scale(dim, 1 / sqrt(und_compute_dot_product(dim, axis, axis)), axis, axis);
    }
    und_arena_free(arena);
    return rank;
}

UND_VECTORISED double und_compute_dot_product(size_t count, const double *a, const double *b)
{
    double sum = 0;
#pragma omp simd reduction(+ : sum)
    for (size_t i = 0; i < count; i++)
        sum += a[i] * b[i];
    return sum;
}
