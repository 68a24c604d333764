/* Samples x conditioned on y = A x + Gaussian noise. */
#include "guides/common/observation.h"

#include <undiffuse/plugin.h>

enum { MAX_MEASUREMENTS = 4096 }; /* the SVD costs O(rows dim min(rows, dim)) */

typedef struct denoise {
    observation observation;
    und_array matrix;
} denoise;

static bool create_denoise(void *fields, const und_setup *setup, und_guide *guide)
{
    denoise *self = fields;
    const size_t dim = setup->data->dim;
    const und_array *matrix = &self->matrix;
    if (!load_observations(&self->observation, setup, false))
        return false;
    if (matrix->count) {
        if (matrix->rank != 2 || matrix->shape[1] != dim || matrix->shape[0] > MAX_MEASUREMENTS)
            return und_refuse(setup, "matrix",
                              "matrix must be a list of at most %d rows, each of %zu numbers, but "
                              "has rank %zu, %zu rows and %zu values",
                              MAX_MEASUREMENTS, dim, matrix->rank, matrix->shape[0], matrix->count);
        self->observation.measurement_count = matrix->shape[0];
        self->observation.matrix = matrix->values;
        return create_observation_guide(&self->observation, setup, guide);
    }
    if (self->observation.std == 0)
        return und_refuse(
            setup, "std",
            "std = 0 without a matrix observes the data exactly; set std > 0 or set matrix");

    size_t *indices = und_take(setup->arena, dim, sizeof *indices);
    for (size_t i = 0; i < dim; i++)
        indices[i] = i;
    self->observation.measurement_count = dim;
    self->observation.indices = indices;
    return create_observation_guide(&self->observation, setup, guide);
}

static const und_param denoise_params[] = {
    {.key = "std",
     .type = UND_REAL,
     .offset = offsetof(denoise, observation.std),
     .required = true,
     .bounds = UND_NON_NEGATIVE,
     .help = "standard deviation of the observation noise, in original units"},
    {.key = "matrix",
     .type = UND_REALS,
     .offset = offsetof(denoise, matrix),
     .help = "A, with a row for each measurement; by default every coordinate is measured"},
    {.key = "observation",
     .type = UND_INCLUDE,
     .offset = offsetof(denoise, observation),
     .table = observation_params},
    {},
};

const und_plugin undiffuse_plugin = {
    .abi_version = UND_ABI_VERSION,
    .kind = UND_GUIDE,
    .name = "denoise",
    .summary = "samples given y = A x + Gaussian noise",
    .params = denoise_params,
    .size = sizeof(denoise),
    .create.guide = create_denoise,
};
