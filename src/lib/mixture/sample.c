#include <undiffuse/matrix.h>
#include <undiffuse/mixture.h>

#include <math.h>
#include <string.h>

/* Inverts the cumulative weights by counting, which unlike a search has no branches. */
UND_INLINE void sample_components(const und_mixture *mixture, const und_tile *tile, unsigned draw,
                                  int32_t *component)
{
    const size_t width = tile->width;
    memset(component, 0, width * sizeof *component);
    if (mixture->count == 1)
        return;

    double *u = und_scratch(tile, 1);
    und_uniforms(&tile->noise, draw, 1, width, u);
    double cumulative = 0;
    for (size_t k = 0; k + 1 < mixture->count; k++) {
        cumulative += mixture->weights[k];
        for (size_t lane = 0; lane < width; lane++)
            component[lane] += u[lane] > cumulative;
    }
}

/* Rotates x[dim][width] from each lane's principal axes to the coordinate axes. */
UND_INLINE void rotate_to_coordinates(const und_mixture *mixture, const und_tile *tile,
                                      const int32_t *component, double *x)
{
    const size_t dim = mixture->dim;
    const size_t width = tile->width;
    double *restrict rotated = und_take(tile->scratch, dim, sizeof *rotated);
    for (size_t lane = 0; lane < width; lane++) {
        const double *axis = mixture->axes + (size_t)component[lane] * dim * dim;
        memset(rotated, 0, dim * sizeof *rotated);
        for (size_t axis_index = 0; axis_index < dim; axis_index++, axis += dim)
            for (size_t i = 0; i < dim; i++)
                rotated[i] += x[axis_index * width + lane] * axis[i];
        for (size_t i = 0; i < dim; i++)
            x[i * width + lane] = rotated[i];
    }
}

/* Multiplies each lane of x[dim][width] by the square root of its low-rank covariance. */
static void apply_low_rank_root(const und_mixture *mixture, const und_tile *tile,
                                const int32_t *component, double *x)
{
    const size_t dim = mixture->dim;
    double *z = und_take(tile->scratch, 2 * dim, sizeof *z);
    double *sum = z + dim;
    for (size_t lane = 0; lane < tile->width; lane++) {
        const double *variances = mixture->variances + (size_t)component[lane] * dim;
        const double *axis = mixture->axes + (size_t)component[lane] * mixture->rank * dim;
        const double residual_std = sqrt(variances[dim - 1]);
        for (size_t i = 0; i < dim; i++)
            z[i] = x[i * tile->width + lane];
        und_scale(dim, residual_std, z, sum);
        for (size_t a = 0; a < mixture->rank; a++, axis += dim)
            und_combine2(dim, 1, sum,
                         (sqrt(variances[a]) - residual_std) *
                             und_compute_dot_product(dim, axis, z),
                         axis, sum);
        for (size_t i = 0; i < dim; i++)
            x[i * tile->width + lane] = sum[i];
    }
}

UND_VECTORISED void und_mixture_draw(const und_mixture *mixture, const und_tile *tile,
                                     unsigned draw, double *x, int32_t *component)
{
    const size_t dim = mixture->dim;
    const size_t width = tile->width;
    und_mark mark = und_arena_mark(tile->scratch);
    if (!component)
        component = und_take(tile->scratch, width, sizeof *component);
    sample_components(mixture, tile, draw, component);

    und_normals(&tile->noise, draw + 1, dim, width, x);
    for (size_t i = 0; !mixture->rank && i < dim; i++)
#pragma omp simd
        for (size_t lane = 0; lane < width; lane++)
            x[i * width + lane] *= sqrt(mixture->variances[(size_t)component[lane] * dim + i]);
    if (mixture->rank)
        apply_low_rank_root(mixture, tile, component, x);
    else if (mixture->axes)
        rotate_to_coordinates(mixture, tile, component, x);
    for (size_t i = 0; i < dim; i++)
#pragma omp simd
        for (size_t lane = 0; lane < width; lane++)
            x[i * width + lane] += mixture->means[(size_t)component[lane] * dim + i];
    und_arena_rewind(tile->scratch, mark);
}

double und_mixture_coordinate_variance(const und_mixture *mixture, size_t component, size_t index)
{
    const size_t dim = mixture->dim;
    const double *variances = mixture->variances + component * dim;
    if (!mixture->axes)
        return variances[index];

    const size_t axis_count = und_mixture_get_axis_count(mixture);
    const double *axis = mixture->axes + component * axis_count * dim;
    const double residual = mixture->rank ? variances[dim - 1] : 0;
    double sum = residual;
    for (size_t axis_index = 0; axis_index < axis_count; axis_index++, axis += dim)
        sum += (variances[axis_index] - residual) * axis[index] * axis[index];
    return sum;
}

static void draw_mixture_data(const void *mixture, und_tile *tile, double *x)
{
    und_mixture_draw(mixture, tile, UND_DRAW_DATA, x, nullptr);
}

und_data *und_data_with_mixture(const und_data *source, const und_mixture *mixture,
                                und_arena *arena)
{
    const und_data data = {.self = mixture,
                           .dim = source->dim,
                           .image = source->image,
                           .names = source->names,
                           .shift = source->shift,
                           .scale = source->scale,
                           .quantum = source->quantum,
                           .white = source->white,
                           .dequantized = source->dequantized,
                           .cropped = source->cropped,
                           .binary = source->binary,
                           .classes = source->classes,
                           .draw = mixture ? draw_mixture_data : nullptr,
                           .mixture = mixture};
    return und_copy(arena, &data, 1, sizeof data);
}
