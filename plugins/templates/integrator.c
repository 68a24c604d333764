/* The explicit midpoint rule. <undiffuse/integrator.h> lists the functions that a step can call. */
#include <undiffuse/plugin.h>

static bool step_midpoint(const void *self, und_step *step)
{
    (void)self;
    double *drift = und_scratch(step->tile, step->rows);
    double *midpoint_x = und_scratch(step->tile, step->rows);
    und_instant midpoint = und_step_instant(step, 0.5);

    und_drift(step, step->from, step->x, drift);
    und_combine2(step->size, 1, step->x, step->h / 2, drift, midpoint_x);
    und_drift(step, &midpoint, midpoint_x, drift);
    und_combine2(step->size, 1, step->x, step->h, drift, step->x);
    return true;
}

static bool create_integrator(void *self, const und_setup *setup, und_integrator *integrator)
{
    (void)self;
    (void)setup;
    integrator->step = step_midpoint;
    integrator->ode_order = 2; /* `make check` measures this */
    integrator->stays_off_end = true;
    return true;
}

const und_plugin undiffuse_plugin = {
    .abi_version = UND_ABI_VERSION,
    .kind = UND_INTEGRATOR,
    .name = "template",
    .summary = "the explicit midpoint rule",
    .create.integrator = create_integrator,
};
