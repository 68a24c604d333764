#include "lib/data/shuffle.h"

typedef struct shuffled_data {
    und_data data;
    const und_data *source;
    const size_t *order;
} shuffled_data;

const size_t *und_create_permutation(size_t count, und_arena *arena)
{
    size_t *order = und_alloc(arena, count, sizeof *order);
    und_arena *scratch = und_arena_new();
    double *uniforms = und_take(scratch, count, sizeof *uniforms);
    und_particle_uniforms(&(und_noise){}, UND_DRAW_STAGE, count, uniforms);
    for (size_t i = 0; i < count; i++) {
        const size_t other = (size_t)(uniforms[i] * (double)(i + 1));
        order[i] = order[other];
        order[other] = i;
    }
    und_arena_free(scratch);
    return order;
}

static int32_t read_shuffled_row(const void *context, size_t row, const und_noise *noise, double *x)
{
    const shuffled_data *self = context;
    return self->source->read(self->source->self, self->order[row], noise, x);
}

const und_data *und_data_hold_out_rows(const und_data *data, size_t held_out_count,
                                       und_arena *arena)
{
    shuffled_data *self = und_alloc(arena, 1, sizeof *self);
    *self = (shuffled_data){*data, data, und_create_permutation(data->count, arena)};
    self->data.self = self;
    self->data.read = read_shuffled_row;
    self->data.log_density = nullptr; /* it would need the source's `self` */
    self->data.count -= held_out_count;
    self->data.test_count = held_out_count;
    return &self->data;
}
