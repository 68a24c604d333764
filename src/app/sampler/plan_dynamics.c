/* Resolves the equation to solve, the integrator, and whether a model is needed. */
#include "app/sampler/defaults.h"
#include "app/sampler/plan.h"

#include <math.h>
#include <undiffuse/categorical.h>

/* Sets *stochasticity to the value that the settings imply, or to NAN if they imply none. */
static bool get_requested_stochasticity(const und_sampler_builder *builder, double *stochasticity)
{
    const und_sampler_settings *settings = builder->settings;
    *stochasticity = settings->stochasticity;
    if (settings->dynamics == UND_NO_CHOICE) {
        if (isnan(*stochasticity) &&
            (builder->request->tracks_density || !und_process_has_noise(builder->setup->process)))
            *stochasticity = 0;
        return true;
    }
    bool is_ode = settings->dynamics == UND_ODE;
    if (isnan(*stochasticity))
        *stochasticity = is_ode ? 0 : 1;
    return is_ode == (*stochasticity == 0) ||
           und_refuse(
               builder->setup, "stochasticity",
               "stochasticity %g contradicts `dynamics: %s` (0 is the ODE, and anything more "
               "an SDE); remove one of them",
               *stochasticity, is_ode ? "ode" : "sde");
}

/* A stochasticity of NAN means the default, 1. */
static bool needs_model(const und_sampler_builder *builder, double stochasticity)
{
    bool is_standard_forward =
        !builder->setup->reverse && (isnan(stochasticity) || stochasticity == 1);
    return builder->request->needs_model || builder->settings->rotation != 0 ||
           builder->sampler->integrator.needs_model ||
           (!is_standard_forward && und_process_has_noise(builder->setup->process));
}

static bool make_integrator(const und_sampler_builder *builder, double stochasticity)
{
    und_setup *setup = builder->setup;
    und_dynamics *dynamics = &builder->sampler->dynamics;
    const und_node *grid = builder->settings->grid;
    setup->stochasticity = stochasticity;
    setup->has_explicit_steps =
        builder->settings->steps != UND_UNSET || (grid && grid->kind == UND_LIST);
    if (needs_model(builder, stochasticity)) {
        if (!setup->model && !builder->request->make_model(builder->request->stage))
            return false;
        dynamics->model = setup->model;
    }
    if (!builder->settings->integrator)
        builder->settings->integrator = und_choose_integrator(
            setup, (und_integrator_query){.purpose = UND_FOR_SAMPLING,
                                          .stochasticity = stochasticity,
                                          .settings = builder->settings,
                                          .needs_model = dynamics->model != nullptr,
                                          .tracks_density = dynamics->tracks_density});
    return und_make(setup, UND_INTEGRATOR, &builder->settings->integrator,
                    &builder->sampler->integrator);
}

static bool resolve_stochasticity(const und_sampler_builder *builder, double requested)
{
    const und_integrator *integrator = &builder->sampler->integrator;
    und_sampler_settings *settings = builder->settings;
    const char *name = und_node_type(settings->integrator);
    double stochasticity = isnan(requested) ? integrator->weak_order > 0 : requested;
    if (integrator->fixes_stochasticity) {
        bool is_consistent =
            isnan(settings->stochasticity)
                ? isnan(requested) || (requested == 0) == (integrator->stochasticity == 0)
                : requested == integrator->stochasticity;
        if (!is_consistent)
            return und_refuse(
                builder->setup, "integrator",
                "integrator %s has stochasticity %g, but the stage requests %g; change one of them",
                name, integrator->stochasticity, requested);
        stochasticity = integrator->stochasticity;
    }
    bool is_ode = stochasticity == 0;
    if ((is_ode ? integrator->ode_order : integrator->weak_order) == 0)
        return und_refuse(builder->setup, "integrator",
                          "%s does not solve %s; use `dynamics: %s`, or an integrator such as heun",
                          name, is_ode ? "ODEs" : "SDEs", is_ode ? "sde" : "ode");
    settings->stochasticity = builder->sampler->dynamics.stochasticity = stochasticity;
    settings->dynamics = is_ode ? UND_ODE : UND_SDE;
    return true;
}

static bool check_integrator(const und_sampler_builder *builder)
{
    const und_integrator *integrator = &builder->sampler->integrator;
    const und_dynamics *dynamics = &builder->sampler->dynamics;
    const und_setup *setup = builder->setup;
    const char *name = und_node_type(builder->settings->integrator);
    if (und_is_chain(setup->process) && !integrator->serves_chains)
        return und_refuse(setup, "integrator",
                          "integrator %s needs continuous time; use ancestral or ddim for a chain",
                          name);
    if (und_is_chain(setup->process) && (dynamics->rotation != 0 || dynamics->tracks_density))
        return und_refuse(setup, dynamics->tracks_density ? "record" : "rotation",
                          "%s needs continuous time, but the process is a chain; use a continuous "
                          "process such as vp",
                          dynamics->tracks_density
                              ? "tracking the log-density"
                              : und_format(setup->arena, "rotation = %g", dynamics->rotation));
    if (und_is_jump_process(setup->process) &&
        (dynamics->rotation != 0 || dynamics->tracks_density))
        return und_refuse(setup, dynamics->tracks_density ? "record" : "rotation",
                          "%s needs real states, but the process is categorical; remove it",
                          dynamics->tracks_density ? "record.log_density" : "rotation");
    if (integrator->exponential && dynamics->model && !dynamics->model->evaluate)
        return und_refuse(setup, "integrator",
                          "%s needs a score, and this model is a reverse kernel; use ancestral",
                          name);
    if (integrator->exponential && und_is_nonlinear_sde(setup->process))
        return und_refuse(setup, "integrator", "%s needs a linear process; use heun", name);
    if (integrator->own_noise && dynamics->tracks_density)
        return und_refuse(
            setup, "integrator",
            "integrator %s injects additional noise, so it cannot track the log-density; use rk4",
            name);
    if (integrator->exponential && (dynamics->rotation != 0 || dynamics->tracks_density))
        return und_refuse(setup, "integrator", "%s cannot %s; use heun, or rk4 for an ODE", name,
                          dynamics->tracks_density ? "track the log-density" : "add a rotation");
    return true;
}

static bool check_model(const und_sampler_builder *builder)
{
    const und_dynamics *dynamics = &builder->sampler->dynamics;
    const und_model *model = dynamics->model;
    const und_setup *setup = builder->setup;
    if (dynamics->rotation != 0 && setup->data->dim < 2)
        return und_refuse(setup, "rotation",
                          "rotation = %g needs at least two dimensions, but the data has dim = %zu",
                          dynamics->rotation, setup->data->dim);
    if (!dynamics->tracks_density)
        return true;
    if (dynamics->stochasticity > 0)
        return und_refuse(
            setup, "dynamics",
            "tracking the log-density needs the ODE, but stochasticity = %g; use `dynamics: ode`",
            dynamics->stochasticity);
    if (model && !model->has_pullback && (dynamics->probes || !model->has_divergence))
        return und_refuse(setup, "model",
                          "tracking the log-density needs derivatives, but the model has no "
                          "pullback or usable divergence");
    /* A field rotated by 90 degrees is divergence-free only if it is a gradient. */
    return dynamics->rotation == 0 || (model && model->has_log_density) ||
           und_refuse(setup, "rotation",
                      "tracking the log-density with rotation = %g needs a model with a "
                      "log-density; remove the rotation or the tracking",
                      dynamics->rotation);
}

bool und_sampler_plan_dynamics(const und_sampler_builder *builder)
{
    und_dynamics *dynamics = &builder->sampler->dynamics;
    *dynamics = (und_dynamics){
        .data = builder->setup->data,
        .process = builder->setup->process,
        .reverse = builder->setup->reverse,
        .rotation = builder->settings->rotation,
        .tracks_density = builder->request->tracks_density,
        .probes = builder->request->probe_count,
    };
    double requested;
    if (!get_requested_stochasticity(builder, &requested) || !make_integrator(builder, requested) ||
        !resolve_stochasticity(builder, requested))
        return false;
    /* A forward run may need a model only because of its integrator's properties, which are known
     * after creation. That integrator is recreated, because `create` may read setup->model. */
    bool lacks_model = !dynamics->model && needs_model(builder, dynamics->stochasticity);
    if (lacks_model && !make_integrator(builder, dynamics->stochasticity))
        return false;
    builder->setup->stochasticity = dynamics->stochasticity;
    return check_integrator(builder) && check_model(builder);
}
