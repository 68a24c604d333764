/* Two concentric circles, with the radii used in density estimation benchmarks. */
#include "data/common/curve.h"

#include <undiffuse/plugin.h>

#include <math.h>

static const double radii[] = {3, 1.5};

typedef struct circles {
    double noise;
} circles;

static curve_point evaluate_circles(size_t branch, double s)
{
    double angle = 2 * M_PI * s;
    return (curve_point){radii[branch] * cos(angle), radii[branch] * sin(angle)};
}

static bool create_circles(void *fields, const und_setup *setup, und_data *data)
{
    const circles *self = fields;
    curve shape = {.branch_count = 2,
                   .is_closed = true,
                   .evaluate = evaluate_circles,
                   .noise = radii[0] * self->noise};
    und_curve_init_data(shape, setup->arena, data);
    return true;
}

static const und_param circles_params[] = {
    {.key = "noise",
     .type = UND_REAL,
     .offset = offsetof(circles, noise),
     .fallback = "0.08",
     .bounds = UND_NON_NEGATIVE,
     .help = "the standard deviation of the noise, as a fraction of the outer radius"},
    {},
};

const und_plugin undiffuse_plugin = {
    .abi_version = UND_ABI_VERSION,
    .kind = UND_DATA,
    .name = "circles",
    .summary = "two concentric circles, labeled outer and inner",
    .params = circles_params,
    .size = sizeof(circles),
    .create.data = create_circles,
};
