/* The binary heartbeat of Sohl-Dickstein et al. 2015: a regular pulse at a random phase. */
#include "data/common/point_set.h"

#include <undiffuse/plugin.h>

typedef struct heartbeat {
    size_t length, period;
    und_mixture distribution;
} heartbeat;

static void draw_heartbeat(const void *self, und_tile *tile, double *x)
{
    const heartbeat *data = self;
    const size_t width = tile->width;
    double *u = und_scratch(tile, 1);
    und_uniforms(&tile->noise, UND_DRAW_DATA, 1, width, u);
    und_fill(data->length * width, 0, x);
    for (size_t lane = 0; lane < width; lane++) {
        size_t phase = (size_t)(u[lane] * (double)data->period);
        for (size_t i = phase; i < data->length; i += data->period)
            x[i * width + lane] = 1;
    }
}

static bool create_heartbeat(void *fields, const und_setup *setup, und_data *data)
{
    heartbeat *self = fields;
    if (self->period > self->length)
        return und_refuse(setup, "period", "period (%zu) must not exceed length (%zu)",
                          self->period, self->length);
    const size_t value_count = self->period * self->length;
    if (!und_check_memory(2.0 * (double)value_count * sizeof(double),
                          "the heartbeat's period x length table", setup->error))
        return false;

    double *sequences = und_alloc(setup->arena, value_count, sizeof *sequences);
    for (size_t i = 0; i < self->length; i++)
        sequences[i % self->period * self->length + i] = 1;
    self->distribution = make_point_mixture(self->period, self->length, sequences, setup->arena);

    data->dim = self->length;
    data->binary = true;
    data->draw = draw_heartbeat;
    data->mixture = &self->distribution;
    return true;
}

static const und_param heartbeat_params[] = {
    {.key = "length",
     .type = UND_COUNT,
     .offset = offsetof(heartbeat, length),
     .fallback = "20",
     .bounds = UND_POSITIVE,
     .max = UND_MAX_DIM,
     .help = "the number of bits in a sequence"},
    {.key = "period",
     .type = UND_COUNT,
     .offset = offsetof(heartbeat, period),
     .fallback = "5",
     .bounds = UND_POSITIVE,
     .help = "the distance from one pulse to the next"},
    {},
};

const und_plugin undiffuse_plugin = {
    .abi_version = UND_ABI_VERSION,
    .kind = UND_DATA,
    .name = "heartbeat",
    .summary = "sequences of bits with a regular pulse at a random phase",
    .params = heartbeat_params,
    .size = sizeof(heartbeat),
    .create.data = create_heartbeat,
};
