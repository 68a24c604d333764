/* A list of equally likely points. */
#include "data/common/point_set.h"

#include <undiffuse/plugin.h>

#include <string.h>

typedef struct points {
    und_array values;
    und_mixture distribution;
} points;

static int32_t read_point(const void *self, size_t row, const und_noise *, double *x)
{
    const und_mixture *distribution = &((const points *)self)->distribution;
    memcpy(x, distribution->means + row % distribution->count * distribution->dim,
           distribution->dim * sizeof *x);
    return UND_NO_LABEL;
}

static bool create_points(void *fields, const und_setup *setup, und_data *data)
{
    points *self = fields;
    const und_array *values = &self->values;
    if (values->rank > 2)
        return und_refuse(setup, "values",
                          "values must list the points, such as [[0, 1], [2, 3]], but has rank %zu",
                          values->rank);

    data->dim = values->rank == 2 ? values->shape[1] : 1;
    data->count = values->count / data->dim;
    data->test_count = data->count; /* the points are the whole distribution */
    data->binary = und_all_bits(values->count, values->values);
    data->read = read_point;
    self->distribution = make_point_mixture(data->count, data->dim, values->values, setup->arena);
    data->mixture = &self->distribution;
    return true;
}

static const und_param points_params[] = {
    {.key = "values",
     .type = UND_REALS,
     .offset = offsetof(points, values),
     .required = true,
     .help = "a list of points; a flat list gives points in one dimension"},
    {},
};

const und_plugin undiffuse_plugin = {
    .abi_version = UND_ABI_VERSION,
    .kind = UND_DATA,
    .name = "points",
    .summary = "a list of equally likely points",
    .params = points_params,
    .size = sizeof(points),
    .create.data = create_points,
};
