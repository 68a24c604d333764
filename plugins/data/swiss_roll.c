/* The spiral (u cos u, u sin u), u uniform on [1.5 pi, 4.5 pi], normalized to zero mean and unit
 * pooled variance: the first experiment of Sohl-Dickstein et al. 2015. */
#include "data/common/curve.h"

#include <undiffuse/plugin.h>

#include <math.h>

static constexpr double first_angle = 1.5 * M_PI;
static constexpr double last_angle = 4.5 * M_PI;
static const curve_point spiral_mean = {2, 2 / (3 * M_PI)};

typedef struct swiss_roll {
    double noise;
} swiss_roll;

static curve_point evaluate_swiss_roll(size_t, double s)
{
    double mean_square =
        (pow(last_angle, 3) - pow(first_angle, 3)) / (3 * (last_angle - first_angle));
    double pooled_std = sqrt((mean_square - pow(spiral_mean.x, 2) - pow(spiral_mean.y, 2)) / 2);
    double u = first_angle + s * (last_angle - first_angle);
    return (curve_point){(u * cos(u) - spiral_mean.x) / pooled_std,
                         (u * sin(u) - spiral_mean.y) / pooled_std};
}

static bool create_swiss_roll(void *fields, const und_setup *setup, und_data *data)
{
    const swiss_roll *self = fields;
    curve shape = {.branch_count = 1, .evaluate = evaluate_swiss_roll, .noise = self->noise};
    und_curve_init_data(shape, setup->arena, data);
    return true;
}

static const und_param swiss_roll_params[] = {
    {.key = "noise",
     .type = UND_REAL,
     .offset = offsetof(swiss_roll, noise),
     .fallback = "0",
     .bounds = UND_NON_NEGATIVE,
     .help = "the standard deviation of the noise added to the scaled spiral"},
    {},
};

const und_plugin undiffuse_plugin = {
    .abi_version = UND_ABI_VERSION,
    .kind = UND_DATA,
    .name = "swiss_roll",
    .summary = "a spiral in the plane, with unit pooled variance",
    .params = swiss_roll_params,
    .size = sizeof(swiss_roll),
    .create.data = create_swiss_roll,
};
