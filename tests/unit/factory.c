#include "app/plugin_host/factory.h"
#include "app/yaml/yaml.h"
#include "harness/assertions.h"

#include <string.h>

typedef struct fixture {
    und_registry registry;
    und_host host;
    und_error error;
    und_setup setup;
} fixture;

static bool create_component(const und_setup *setup, und_kind kind, const und_node **spec,
                             void *component)
{
    return und_factory_make(setup->host->self, setup, kind, spec, component);
}

static fixture *create_fixture()
{
    fixture *self = und_alloc(get_test_arena(), 1, sizeof *self);
    REQUIRE_OK(und_registry_open(&self->registry, nullptr, 0, get_test_arena(), &self->error),
               &self->error);
    self->host = (und_host){.self = und_factory_new(&self->registry, get_test_arena()),
                            .make = create_component};
    self->setup =
        (und_setup){.arena = get_test_arena(), .error = &self->error, .host = &self->host};
    return self;
}

/* Returns the resolved specification, or nullptr on failure. */
static const und_node *try_create_component(fixture *self, und_kind kind, const char *yaml,
                                            void *component)
{
    const und_node *spec = nullptr;
    und_place location = {.file = "a.yaml", .line = 1, .column = 1};
    REQUIRE_OK(und_yaml_parse(yaml, location, self->setup.arena, &spec, &self->error),
               &self->error);
    return und_make(&self->setup, kind, &spec, component) ? spec : nullptr;
}

static und_data create_data(fixture *self, const char *yaml)
{
    und_data data;
    REQUIRE_OK(try_create_component(self, UND_DATA, yaml, &data) != nullptr, &self->error);
    return data;
}

static void test_data_is_cached_and_outlives_stage_arena()
{
    fixture *self = create_fixture();
    self->setup.arena = und_arena_new();
    const void *first = create_data(self, "{type: gaussian, mean: [1000, 2]}").self;
    und_arena_free(self->setup.arena);
    self->setup.arena = get_test_arena();

    und_data cached = create_data(self, "{mean: [1e3, 2], type: gaussian}");
    CHECK(cached.self == first && cached.mean[0] == 1000);
    CHECK(create_data(self, "{type: gaussian, mean: [1000, 3]}").self != first);
}

static void test_training_set_depends_on_seed()
{
    fixture *self = create_fixture();
    const char *yaml = "{type: gaussian, size: 5}";
    double mean = create_data(self, yaml).mean[0];
    CHECK(create_data(self, yaml).count == 5 && create_data(self, yaml).mean[0] == mean);
    self->setup.seed++;
    CHECK(create_data(self, yaml).mean[0] != mean);
    CHECK(create_data(self, "gaussian").count == 0);
}

static void test_nested_components_resolve_with_source_locations()
{
    fixture *self = create_fixture();
    und_data data = create_data(self, "gaussian");
    und_process process;
    und_model model;
    self->setup.data = &data;
    REQUIRE_OK(try_create_component(self, UND_PROCESS, "vp", &process) != nullptr, &self->error);
    self->setup.process = &process;

    const und_node *spec =
        try_create_component(self, UND_MODEL, "{bias: 0.5, type: perturbed}", &model);
    REQUIRE_OK(spec != nullptr, &self->error);
    CHECK(model.process == &process && strcmp(spec->keys[0]->text, "type") == 0);
    CHECK(strcmp(und_node_type(und_node_get(spec, "base")), "exact") == 0);
    CHECK(und_node_get(spec, "bias")->place.column == 8);

    CHECK(!try_create_component(self, UND_MODEL, "type: perturbed\nbase: {type: exatc}", &model));
    CHECK_CONTAINS(self->error.message,
                   "a.yaml:2:14: unknown model \"exatc\"; did you mean \"exact\"?");
    CHECK(!try_create_component(self, UND_MODEL, "{bias: 1}", &model));
    CHECK_CONTAINS(self->error.message, "a.yaml:1:1: the model needs a type");
    CHECK(!try_create_component(self, UND_DATA, "{type: gaussian, sise: 1}", &data));
    CHECK_CONTAINS(self->error.message, "did you mean \"size\"?");
}

SUITE(factory, TEST(test_data_is_cached_and_outlives_stage_arena),
      TEST(test_training_set_depends_on_seed),
      TEST(test_nested_components_resolve_with_source_locations))
