/* The classical Runge-Kutta method. */
#include <undiffuse/plugin.h>

static bool step_rk4(const void *, und_step *step)
{
    size_t size = step->size;
    double h = step->h;
    double *x = step->x;
    double *k1 = und_scratch(step->tile, step->rows);
    double *k2 = und_scratch(step->tile, step->rows);
    double *k3 = und_scratch(step->tile, step->rows);
    double *k4 = und_scratch(step->tile, step->rows);
    double *stage_x = und_scratch(step->tile, step->rows);
    und_instant midpoint = und_step_instant(step, 0.5);

    und_drift(step, step->from, x, k1);
    und_combine2(size, 1, x, h / 2, k1, stage_x);
    und_drift(step, &midpoint, stage_x, k2);
    und_combine2(size, 1, x, h / 2, k2, stage_x);
    und_drift(step, &midpoint, stage_x, k3);
    und_combine2(size, 1, x, h, k3, stage_x);
    und_drift(step, step->to, stage_x, k4);

    und_combine3(size, 1, k1, 2, k2, 2, k3, k1);
    und_combine3(size, 1, x, h / 6, k1, h / 6, k4, x);
    return true;
}

static bool create_rk4(void *, const und_setup *, und_integrator *integrator)
{
    integrator->step = step_rk4;
    integrator->support.noise_types = UND_ANY_BROWNIAN_NOISE;
    integrator->ode_order = 4;
    return true;
}

const und_plugin undiffuse_plugin = {
    .abi_version = UND_ABI_VERSION,
    .kind = UND_INTEGRATOR,
    .name = "rk4",
    .summary = "fourth-order for ODEs, four evaluations per step",
    .create.integrator = create_rk4,
};
