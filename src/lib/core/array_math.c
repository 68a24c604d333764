#include <undiffuse/array_math.h>

#include <undiffuse/simd.h>
#include <undiffuse/sizes.h>
#include <undiffuse/vector_math.h>

#include <math.h>

UND_VECTORISED void und_fill(size_t count, double value, double *out)
{
#pragma omp simd
    for (size_t i = 0; i < count; i++)
        out[i] = value;
}

UND_VECTORISED void und_scale(size_t count, double a, const double *x, double *out)
{
#pragma omp simd
    for (size_t i = 0; i < count; i++)
        out[i] = a * x[i];
}

UND_VECTORISED void und_combine2(size_t count, double a, const double *x, double b, const double *y,
                                 double *out)
{
#pragma omp simd
    for (size_t i = 0; i < count; i++)
        out[i] = a * x[i] + b * y[i];
}

UND_VECTORISED void und_combine3(size_t count, double a, const double *x, double b, const double *y,
                                 double c, const double *z, double *out)
{
#pragma omp simd
    for (size_t i = 0; i < count; i++)
        out[i] = a * x[i] + b * y[i] + c * z[i];
}

UND_VECTORISED void und_softmax(size_t rows, size_t width, double *values, double *effective_sizes)
{
    enum { BLOCK_WIDTH = 256 };
    for (size_t first = 0; first < width; first += BLOCK_WIDTH) {
        const size_t count = und_smaller(BLOCK_WIDTH, width - first);
        double maximum[BLOCK_WIDTH], sum[BLOCK_WIDTH], sum_of_squares[BLOCK_WIDTH];
        und_fill(count, -INFINITY, maximum);
        und_fill(count, 0, sum);
        und_fill(count, 0, sum_of_squares);
        for (size_t row = first; row < rows * width; row += width)
#pragma omp simd
            for (size_t lane = 0; lane < count; lane++)
                maximum[lane] =
                    values[row + lane] > maximum[lane] ? values[row + lane] : maximum[lane];
        for (size_t row = first; row < rows * width; row += width)
#pragma omp simd
            for (size_t lane = 0; lane < count; lane++) {
                values[row + lane] = und_exp(values[row + lane] - maximum[lane]);
                sum[lane] += values[row + lane];
                sum_of_squares[lane] += values[row + lane] * values[row + lane];
            }
        for (size_t row = first; row < rows * width; row += width)
#pragma omp simd
            for (size_t lane = 0; lane < count; lane++)
                values[row + lane] /= sum[lane];
        for (size_t lane = 0; effective_sizes && lane < count; lane++)
            effective_sizes[first + lane] = sum[lane] * sum[lane] / sum_of_squares[lane];
    }
}

bool und_all_bits(size_t count, const double *values)
{
    for (size_t i = 0; i < count; i++)
        if (values[i] != 0 && values[i] != 1)
            return false;
    return true;
}
