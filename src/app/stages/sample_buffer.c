#include "app/stages/sample_buffer.h"

enum { MAX_PARTICLES = 1 << 20, MAX_VALUES = 1 << 23 };

size_t und_sample_get_buffer_size(size_t particle_count, size_t dim)
{
    size_t max_count = MAX_VALUES / dim < MAX_PARTICLES ? MAX_VALUES / dim : MAX_PARTICLES;
    return particle_count < max_count ? particle_count : max_count;
}

size_t und_sample_add_output(und_ensemble *ensemble, size_t count)
{
    return und_ensemble_add_particle_output(
        ensemble, (und_particle_output){
                      .outer_count = ensemble->dim, .particle_count = count, .inner_count = 1});
}

void und_sample_record_tile(und_tile_context *context, size_t output_index, const double *x)
{
    for (size_t i = 0; i < context->tile.dim && und_tile_context_is_recorded(context, output_index);
         i++)
        und_tile_context_record(context, output_index, i, 0, 1, x + i * context->tile.width);
}

und_sample und_sample_get_recorded(const und_ensemble *ensemble, size_t output_index)
{
    const und_particle_output *output = &ensemble->particle_outputs[output_index];
    return (und_sample){.dim = output->outer_count,
                        .count = output->particle_count,
                        .stride = output->particle_count,
                        .values = output->values};
}
