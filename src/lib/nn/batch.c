/* The operations on a batch that objectives share. */
#include <undiffuse/objective.h>

const double *und_batch_draw_normals(const und_batch *batch, unsigned draw)
{
    const und_tile *tile = batch->tile;
    double *z = und_scratch(tile, tile->dim);
    und_normals(&tile->noise, draw, tile->dim, tile->width, z);
    for (size_t i = 0; batch->is_antithetic && i < tile->dim * tile->width; i += 2)
        z[i + 1] = -z[i];
    return z;
}

und_denoiser_pass und_batch_predict(const und_batch *batch, const double *x, und_blend blend)
{
    const und_tile *tile = batch->tile;
    double *weights = und_scratch(tile, 2);
    und_fill(tile->width, blend.clean, weights);
    und_fill(tile->width, blend.score, weights + tile->width);
    const und_query query = {.x = x,
                             .clean_weight = weights,
                             .score_weight = weights + tile->width,
                             .out = und_scratch(tile, tile->dim)};
    return und_denoiser_forward(batch->network, tile, batch->parameters, &query, batch->gradient);
}

void und_batch_backpropagate(const und_batch *batch, const und_denoiser_pass *pass,
                             double *gradient)
{
    const und_tile *tile = batch->tile;
    if (!batch->gradient)
        return;
    for (size_t row = 0; tile->count < tile->width && row < tile->dim; row++)
        und_fill(tile->width - tile->count, 0, gradient + row * tile->width + tile->count);
    und_denoiser_backward(pass, gradient, batch->gradient, nullptr);
}
