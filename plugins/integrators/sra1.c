/* SRA1 (Roessler 2010): a stochastic Runge-Kutta method for additive noise, which also uses the
 * time integral of the Brownian path. */
#include <undiffuse/plugin.h>

#include <math.h>

/* The second stage's entries in the tableau: its time, its coefficient of the mean Brownian path,
 * and its weight. */
static constexpr double stage_time = 3.0 / 4;
static constexpr double stage_noise = 3.0 / 2;
static constexpr double stage_weight = 2.0 / 3;

static void add_noise(und_step *step, double *stage_x)
{
    und_tile *tile = step->tile;
    size_t size = tile->dim * tile->width;
    double *z = und_scratch(tile, tile->dim);
    double *area = und_scratch(tile, tile->dim);
    und_increment_with_area(step, z, area);

    /* The path's mean over the step is sqrt|h| (z + area / sqrt 3) / 2. */
    double half_sqrt_h = sqrt(fabs(step->h)) / 2;
    double start_scale = half_sqrt_h * und_noise_scale(step, step->from);
    double end_scale = half_sqrt_h * und_noise_scale(step, step->to);
    und_combine3(size, 1, stage_x, stage_noise * end_scale, z, stage_noise * end_scale / sqrt(3),
                 area, stage_x);
    und_combine3(size, 1, step->x, start_scale + end_scale, z, (start_scale - end_scale) / sqrt(3),
                 area, step->x);
}

static bool step_sra1(const void *, und_step *step)
{
    double *first_drift = und_scratch(step->tile, step->rows);
    double *second_drift = und_scratch(step->tile, step->rows);
    double *stage_x = und_scratch(step->tile, step->rows);
    und_instant stage_instant = und_step_instant(step, stage_time);

    und_drift(step, step->from, step->x, first_drift);
    und_combine2(step->size, 1, step->x, stage_time * step->h, first_drift, stage_x);
    if (step->dynamics->stochasticity > 0)
        add_noise(step, stage_x);
    und_drift(step, &stage_instant, stage_x, second_drift);
    und_combine3(step->size, 1, step->x, (1 - stage_weight) * step->h, first_drift,
                 stage_weight * step->h, second_drift, step->x);
    return true;
}

static bool create_sra1(void *, const und_setup *, und_integrator *integrator)
{
    integrator->step = step_sra1;
    integrator->ode_order = 2;
    integrator->strong_order = 1.5;
    integrator->weak_order = 2;
    return true;
}

const und_plugin undiffuse_plugin = {
    .abi_version = UND_ABI_VERSION,
    .kind = UND_INTEGRATOR,
    .name = "sra1",
    .summary = "strong order 1.5 for SDEs, two evaluations per step",
    .create.integrator = create_sra1,
};
