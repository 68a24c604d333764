/* Two interlocking half circles, with the radius and centers used in density estimation benchmarks.
 */
#include "data/common/curve.h"

#include <undiffuse/plugin.h>

#include <math.h>

static constexpr double radius = 2;
static const curve_point centers[] = {{-1, -0.2}, {1, 0.8}};

typedef struct moons {
    double noise;
} moons;

static curve_point evaluate_moons(size_t branch, double s)
{
    double signed_radius = branch == 0 ? radius : -radius;
    return (curve_point){centers[branch].x + signed_radius * cos(M_PI * s),
                         centers[branch].y + signed_radius * sin(M_PI * s)};
}

static bool create_moons(void *fields, const und_setup *setup, und_data *data)
{
    const moons *self = fields;
    curve shape = {.branch_count = 2, .evaluate = evaluate_moons, .noise = radius * self->noise};
    und_curve_init_data(shape, setup->arena, data);
    return true;
}

static const und_param moons_params[] = {
    {.key = "noise",
     .type = UND_REAL,
     .offset = offsetof(moons, noise),
     .fallback = "0.1",
     .bounds = UND_NON_NEGATIVE,
     .help = "the standard deviation of the noise, as a fraction of the radius"},
    {},
};

const und_plugin undiffuse_plugin = {
    .abi_version = UND_ABI_VERSION,
    .kind = UND_DATA,
    .name = "moons",
    .summary = "two interlocking half circles, labeled upper and lower",
    .params = moons_params,
    .size = sizeof(moons),
    .create.data = create_moons,
};
