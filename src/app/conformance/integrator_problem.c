#include "app/conformance/integrator_problem.h"
#include "app/sampler/plan.h"
#include "app/sampler/stepping.h"

#include "app/yaml/yaml.h"

#include <math.h>
#include <undiffuse/mixture.h>

static const char *const gaussian_spec = "{type: gaussian, mean: 0.7, std: 0.5}";
static const char *const mixture_spec = "{type: mixture, means: [[-1], [1.5]], std: 0.4}";
/* Between these times the noise goes from well below the data's scale to well above it. */
static constexpr double low_time = 0.1;
static constexpr double high_time = 0.4;

/* Returns the component, or nullptr if its specification is rejected. */
static const void *make_component(const und_setup *setup, und_kind kind, size_t size,
                                  const char *yaml)
{
    void *component = und_alloc(setup->arena, 1, size);
    const und_node *spec;
    bool ok = und_yaml_parse(yaml, (und_place){}, setup->arena, &spec, setup->error) &&
              und_make(setup, kind, &spec, component);
    return ok ? component : nullptr;
}

bool und_test_problem_init_reverse(und_test_problem *problem, const und_check_context *context,
                                   const char *data, const char *process)
{
    *problem =
        (und_test_problem){.setup = context->setup, .settings = und_sampler_get_default_settings()};
    und_setup *setup = &problem->setup;
    setup->reverse = true;
    setup->stochasticity = NAN;
    problem->settings.integrator = context->spec;
    problem->settings.grid = und_node_text(setup->arena, "uniform");
    setup->data = make_component(setup, UND_DATA, sizeof(und_data), data);
    if (setup->data)
        setup->process = make_component(setup, UND_PROCESS, sizeof(und_process), process);
    if (setup->process)
        setup->model = make_component(setup, UND_MODEL, sizeof(und_model), "exact");
    return setup->model != nullptr;
}

bool und_test_problem_init(und_test_problem *problem, const und_check_context *context,
                           und_test_problem_kind kind)
{
    bool is_chain = kind == UND_GAUSSIAN_ON_CHAIN;
    const char *data = kind == UND_TWO_GAUSSIANS ? mixture_spec : gaussian_spec;
    const char *process = is_chain ? "{type: gaussian, schedule: linear, steps: 1000}" : "vp";
    if (!und_test_problem_init_reverse(problem, context, data, process))
        return false;
    if (!is_chain) {
        problem->settings.t_start = high_time;
        problem->settings.t_end = low_time;
    }
    return true;
}

bool und_test_problem_init_forward(und_test_problem *problem, const und_check_context *context,
                                   const char *data, const char *process)
{
    *problem =
        (und_test_problem){.setup = context->setup, .settings = und_sampler_get_default_settings()};
    und_setup *setup = &problem->setup;
    problem->settings.integrator = context->spec;
    problem->settings.grid = und_node_text(setup->arena, "uniform");
    problem->settings.direction = UND_FORWARD;
    problem->settings.dynamics = UND_SDE;
    setup->data = make_component(setup, UND_DATA, sizeof(und_data), data);
    setup->process =
        setup->data ? make_component(setup, UND_PROCESS, sizeof(und_process), process) : nullptr;
    return setup->process != nullptr;
}

und_test_problem und_test_problem_reverse(und_test_problem problem)
{
    und_test_problem reversed = problem;
    reversed.settings.direction =
        problem.settings.direction == UND_REVERSE ? UND_FORWARD : UND_REVERSE;
    reversed.settings.t_start = problem.settings.t_end;
    reversed.settings.t_end = problem.settings.t_start;
    return reversed;
}

bool und_test_problem_plan(const und_test_problem *problem, size_t step_count, und_sampler *sampler)
{
    und_test_problem problem_copy = *problem;
    problem_copy.settings.steps = step_count;
    return und_sampler_plan(sampler, &problem_copy.settings, &(und_sampler_request){},
                            &problem_copy.setup);
}

und_tile_stepper und_tile_stepper_new(const und_test_problem *problem, const und_sampler *sampler,
                                      size_t width)
{
    und_arena *arena = problem->setup.arena;
    und_tile_stepper stepper = {
        .sampler = sampler,
        .tile = und_tile_new(arena, problem->setup.data->dim, width,
                             und_noise_key_for(1, "conformance")),
        .state = und_alloc(arena, sampler->state_rows * width, sizeof(double)),
        .error = problem->setup.error,
    };
    und_sampler_begin(sampler, &stepper.tile, stepper.state);
    return stepper;
}

bool und_tile_stepper_advance(und_tile_stepper *stepper, size_t end_index)
{
    for (; stepper->index < end_index; stepper->index++)
        if (!und_sampler_step(stepper->sampler, &stepper->tile, stepper->state, stepper->index,
                              stepper->error))
            return false;
    return true;
}

double und_test_problem_get_mean(const und_test_problem *problem, size_t component,
                                 const und_instant *at)
{
    return at->alpha * problem->setup.data->mixture->means[component];
}

double und_test_problem_get_variance(const und_test_problem *problem, size_t component,
                                     const und_instant *at)
{
    return at->alpha * at->alpha * problem->setup.data->mixture->variances[component] +
           at->sigma * at->sigma;
}
