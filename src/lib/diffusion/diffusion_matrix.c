/* Products with the diffusion matrix G of diagonal or general noise. */
#include "lib/diffusion/diffusion_matrix.h"

#include <undiffuse/integrator.h>

static bool is_diagonal(const und_process *process)
{
    return und_process_get_properties(process).noise_type == UND_DIAGONAL_NOISE;
}

UND_VECTORISED void und_add_products(size_t count, double scale, const double *a, const double *b,
                                     double *out)
{
#pragma omp simd
    for (size_t i = 0; i < count; i++)
        out[i] += scale * a[i] * b[i];
}

double *und_process_evaluate_diffusion(const und_process *process, const und_tile *tile,
                                       const double *x)
{
    double *g = und_scratch(tile, tile->dim * (is_diagonal(process) ? 1 : process->noise_count));
    process->diffusion(process->self, tile, x, (und_diffusion_terms){.g = g});
    return g;
}

void und_add_diffusion_product(const und_process *process, const und_tile *tile, const double *g,
                               double scale, const double *z, double *out)
{
    const size_t width = tile->width;
    const size_t columns = process->noise_count;
    if (is_diagonal(process)) {
        und_add_products(tile->dim * width, scale, g, z, out);
        return;
    }
    for (size_t entry = 0; entry < tile->dim * columns; entry++)
        und_add_products(width, scale, g + entry * width, z + entry % columns * width,
                         out + entry / columns * width);
}

void und_multiply_transposed_diffusion(const und_process *process, const und_tile *tile,
                                       const double *g, const double *v, double *out)
{
    const size_t width = tile->width;
    const size_t columns = und_count_noise_sources(process, tile->dim);
    und_fill(columns * width, 0, out);
    if (is_diagonal(process))
        und_add_products(columns * width, 1, g, v, out);
    else
        for (size_t entry = 0; entry < tile->dim * columns; entry++)
            und_add_products(width, 1, g + entry * width, v + entry / columns * width,
                             out + entry % columns * width);
}

void und_add_covariance_product(const und_process *process, const und_tile *tile, const double *g,
                                double scale, const double *v, double *out)
{
    const und_mark mark = und_arena_mark(tile->scratch);
    double *projection = und_scratch(tile, und_count_noise_sources(process, tile->dim));
    und_multiply_transposed_diffusion(process, tile, g, v, projection);
    und_add_diffusion_product(process, tile, g, scale, projection, out);
    und_arena_rewind(tile->scratch, mark);
}

double *und_draw_source_increments(const und_step *step)
{
    und_tile source_tile = *step->tile;
    source_tile.dim = und_count_noise_sources(step->dynamics->process, step->tile->dim);
    und_step source_step = *step;
    source_step.tile = &source_tile;
    double *z = und_scratch(step->tile, source_tile.dim);
    und_increment(&source_step, z);
    return z;
}
