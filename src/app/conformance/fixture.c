#include "app/conformance/fixture.h"
#include "app/sampler/plan.h"

#include "app/conformance/determinism.h"
#include "app/stages/train/objective_setup.h"
#include "app/yaml/yaml.h"

#include <math.h>
#include <undiffuse/parallel.h>

enum { DEFAULT_TILE_WIDTH = 64, GUIDED_STEP_COUNT = 8 };

/* The range of noise levels tested, as multiples of the data's largest scale. */
static constexpr double min_noise_level = 0.2;
static constexpr double max_noise_level = 2;

#define TWO_MODES                                                                                  \
    "type: mixture, means: [[-1, 0.5], [1.5, -0.5]], weights: [0.4, 0.6], "                        \
    "covariances: [[[0.5, 0.2], [0.2, 0.3]], [[0.2, -0.1], [-0.1, 0.6]]]"

static const char *const continuous_data[] = {"{" TWO_MODES "}", "{" TWO_MODES ", size: 24}",
                                              "{type: dead_leaves, side: 8, size: 24}", nullptr};
static const char *const binary_data[] = {"{type: heartbeat, length: 10, period: 5}", nullptr};
static const char *const categorical_data[] = {UND_CATEGORICAL_FIXTURE_DATA, nullptr};

static const char small_network[] = "{type: mlp, hidden: 8}";

typedef struct fixture_spec {
    const char *process;
    const char *const *data; /* ends with nullptr */
} fixture_spec;

static const fixture_spec fixture_specs[] = {
    {"vp", continuous_data},
    {"flow", continuous_data},
    {"{type: gaussian, steps: 32}", continuous_data},
    {"{type: binomial, steps: 32}", binary_data},
    {"masked", categorical_data},
    {"uniform", categorical_data},
    {},
};

static const und_node *parse_yaml(const und_check_context *context, const char *yaml)
{
    const und_node *node = nullptr;
    und_yaml_parse(yaml, (und_place){}, context->setup.arena, &node, context->setup.error);
    return node;
}

static bool plan_guided_run(und_fixture *fixture, const und_node *guide)
{
    und_sampler_settings settings = und_sampler_get_default_settings();
    settings.guide = guide;
    if (fixture->model.evaluate) /* a reverse kernel cannot skip steps */
        settings.steps = GUIDED_STEP_COUNT;
    return und_sampler_plan(&fixture->sampler, &settings,
                            &(und_sampler_request){.supports_guide = true}, &fixture->setup);
}

static bool make_objective(und_fixture *fixture, const und_node *objective)
{
    und_setup *setup = &fixture->setup;
    const und_node *model = nullptr;
    if (!und_yaml_parse(small_network, (und_place){}, setup->arena, &model, setup->error) ||
        !und_objective_create_with_model(setup, &objective, &model, &fixture->objective))
        return false;
    fixture->model = *setup->model;
    return true;
}

/* `specs` is indexed by kind. */
static bool make_components(und_fixture *fixture, und_kind kind, const und_node *const *specs)
{
    und_setup *setup = &fixture->setup;
    const und_node *data = specs[UND_DATA], *process = specs[UND_PROCESS],
                   *model = specs[UND_MODEL];
    if (!und_make(setup, UND_DATA, &data, &fixture->data))
        return false;
    setup->data = &fixture->data;
    if (kind == UND_DATA)
        return true;
    if (!und_make(setup, UND_PROCESS, &process, &fixture->process))
        return false;
    setup->process = &fixture->process;
    if (kind == UND_PROCESS)
        return true;
    if (kind == UND_OBJECTIVE)
        return make_objective(fixture, specs[kind]);
    if (!und_make(setup, UND_MODEL, &model, &fixture->model))
        return false;
    setup->model = &fixture->model;
    return kind == UND_MODEL || plan_guided_run(fixture, specs[UND_GUIDE]);
}

static und_fixture *create_fixture(const und_check_context *context, und_kind kind,
                                   const und_node *const *specs, int thread_count)
{
    und_fixture *fixture = und_alloc(context->setup.arena, 1, sizeof *fixture);
    fixture->setup = context->setup;
    fixture->setup.reverse = true;
    fixture->setup.stochasticity = NAN;
    int saved_thread_count = und_thread_count();
    und_set_thread_count(thread_count);
    bool ok = make_components(fixture, kind, specs);
    und_set_thread_count(saved_thread_count);
    return ok ? fixture : nullptr;
}

static bool check_fixture(und_check_context *context, und_kind kind, const und_node *data,
                          const und_node *process, und_fixture_check_function *check)
{
    und_arena *arena = context->setup.arena;
    const und_node *specs[UND_KIND_COUNT] = {
        [UND_DATA] = data, [UND_PROCESS] = process, [UND_MODEL] = und_node_text(arena, "exact")};
    specs[kind] = context->spec;
    und_fixture *fixture = create_fixture(context, kind, specs, 1);
    und_fixture *threaded_fixture =
        fixture ? create_fixture(context, kind, specs, UND_CHECK_THREAD_COUNT) : nullptr;
    if (!threaded_fixture)
        return false;
    if (kind > UND_PROCESS)
        context->result_prefix =
            und_format(arena, "%s under %s", und_node_type(data), und_node_type(process));
    check(context, fixture, threaded_fixture);
    context->result_prefix = nullptr;
    return true;
}

bool und_check_fixtures(und_check_context *context, und_kind kind,
                        und_fixture_check_function *check)
{
    und_error *error = context->setup.error;
    und_error first_rejection = {};
    bool was_tested = false, needs_one_process = context->process || kind <= UND_PROCESS;
    for (const fixture_spec *spec = fixture_specs;
         spec->process && !(was_tested && needs_one_process); spec++) {
        const und_node *process =
            context->process ? context->process : parse_yaml(context, spec->process);
        for (const char *const *data = spec->data; *data; data++) {
            if (check_fixture(context, kind,
                              context->data ? context->data : parse_yaml(context, *data), process,
                              check)) {
                was_tested = true;
                break;
            }
            if (error->status != UND_BAD_INPUT)
                return false;
            if (first_rejection.status == UND_OK)
                first_rejection = *error;
        }
    }
    *error = first_rejection;
    return was_tested;
}

und_instant und_fixture_get_instant(const und_fixture *fixture, double fraction)
{
    const und_process *process = &fixture->process;
    double interior_time = process->t_max * (1 + 2 * fraction) / 4;
    if (!und_has_gaussian_marginals(process))
        return und_process_at(process, und_is_chain(process) ? ceil(interior_time) : interior_time);
    double level = fixture->data.largest_scale * min_noise_level *
                   pow(max_noise_level / min_noise_level, fraction);
    return und_process_at(process, und_process_time_at_level(process, level));
}

const und_instant *und_fixture_randomize_times(const und_fixture *fixture, und_tile *tile)
{
    double *fraction = und_scratch(tile, 1);
    und_instant *instants = und_take(tile->scratch, tile->width, sizeof *instants);
    und_uniforms(&tile->noise, UND_DRAW_INTEGRATOR, 1, tile->width, fraction);
    for (size_t lane = 0; lane < tile->width; lane++)
        instants[lane] = und_fixture_get_instant(fixture, fraction[lane]);
    und_tile_set_times(tile, instants);
    return instants;
}

und_tile und_fixture_create_tile(const und_fixture *fixture, und_arena *arena)
{
    size_t width = fixture->model.width ? fixture->model.width : DEFAULT_TILE_WIDTH;
    return und_tile_new(arena, fixture->data.dim, width, und_noise_key_for(0, "conformance"));
}
