/* The explicit midpoint rule. <undiffuse/integrator.h> lists all that a step can ask for. */
#include <undiffuse/plugin.h>

static bool advance(const void *self, und_step *step)
{
    (void)self;
    double *slope = und_scratch(step->tile, step->rows);
    double *middle = und_scratch(step->tile, step->rows);
    und_instant halfway = und_step_instant(step, 0.5);

    und_drift(step, step->from, step->x, slope);
    und_combine2(step->size, 1, step->x, step->h / 2, slope, middle);
    und_drift(step, &halfway, middle, slope);
    und_combine2(step->size, 1, step->x, step->h, slope, step->x);
    return true;
}

static bool create(void *self, const und_setup *setup, und_integrator *integrator)
{
    (void)self;
    (void)setup;
    integrator->step = advance;
    integrator->ode_order = 2; /* `make check` measures this */
    integrator->stays_off_end = true;
    return true;
}

const und_plugin undiffuse_plugin = {
    .abi_version = UND_ABI_VERSION,
    .kind = UND_INTEGRATOR,
    .name = "template",
    .summary = "the explicit midpoint rule",
    .create.integrator = create,
};
