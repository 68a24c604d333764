#include "app/stages/simulate/lane_algebra.h"

#include "lib/diffusion/diffusion_matrix.h"

#include <math.h>
#include <string.h>

UND_VECTORISED void und_compute_lane_dots(size_t row_count, size_t width, const double *a,
                                          const double *b, double *out)
{
#pragma omp simd
    for (size_t lane = 0; lane < width; lane++)
        out[lane] = a[lane] * b[lane];
    for (size_t row = width; row < row_count * width; row += width)
#pragma omp simd
        for (size_t lane = 0; lane < width; lane++)
            out[lane] += a[row + lane] * b[row + lane];
}

UND_VECTORISED static void divide_values(size_t count, const double *divisors, double *values)
{
#pragma omp simd
    for (size_t i = 0; i < count; i++)
        values[i] /= divisors[i];
}

/* Modified Gram-Schmidt on the rows of G, with the same row operations on v. */
void und_compute_inverse_covariance_form(const und_process *process, const und_tile *tile,
                                         const double *g, double *v, double *out)
{
    constexpr double min_squared_sine = 1e-20;
    const size_t dim = tile->dim, width = tile->width, columns = process->noise_count;
    if (und_process_get_properties(process).noise_type == UND_DIAGONAL_NOISE) {
        divide_values(dim * width, g, v);
        und_compute_lane_dots(dim, width, v, v, out);
        return;
    }
    double *rows = und_scratch(tile, dim * columns);
    double *squared_norm = und_scratch(tile, 1), *coefficient = und_scratch(tile, 1);
    memcpy(rows, g, dim * columns * width * sizeof *g);
    und_fill(width, 0, out);
    for (size_t i = 0; i < dim; i++) {
        const double *row = rows + i * columns * width, *original_row = g + i * columns * width;
        und_compute_lane_dots(columns, width, row, row, squared_norm);
        und_compute_lane_dots(columns, width, original_row, original_row, coefficient);
        for (size_t lane = 0; lane < width; lane++)
            out[lane] += squared_norm[lane] > min_squared_sine * coefficient[lane]
                             ? v[i * width + lane] * v[i * width + lane] / squared_norm[lane]
                             : INFINITY;
        for (size_t j = i + 1; j < dim; j++) {
            double *later_row = rows + j * columns * width;
            und_compute_lane_dots(columns, width, row, later_row, coefficient);
            divide_values(width, squared_norm, coefficient);
            for (size_t k = 0; k < columns; k++)
                und_add_products(width, -1, coefficient, row + k * width, later_row + k * width);
            und_add_products(width, -1, coefficient, v + i * width, v + j * width);
        }
    }
}
