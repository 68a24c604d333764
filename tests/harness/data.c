#include "harness/data.h"

#include "app/plugin_host/factory.h"
#include "app/yaml/yaml.h"
#include "harness/files.h"

static bool ignore_input(const und_setup *, const char *)
{
    return true;
}

static bool make_data(const char *yaml, bool allows_missing, und_data *data, und_error *error)
{
    static const und_host host = {.note_input = ignore_input};
    static und_registry registry; /* opened once, since hundreds of cases call this function */
    if (!registry.count)
        REQUIRE_OK(und_registry_open(&registry, nullptr, 0, und_arena_new(), error), error);

    und_arena *arena = get_test_arena();
    const und_node *spec;
    const und_place location = {.file = get_test_path("test.yaml"), .line = 1, .column = 1};
    REQUIRE_OK(und_yaml_parse(yaml, location, arena, &spec, error), error);
    und_setup setup = {.arena = arena,
                       .error = error,
                       .node = spec,
                       .seed = 1,
                       .host = &host,
                       .allows_missing = allows_missing};
    return und_factory_make(und_factory_new(&registry, arena), &setup, UND_DATA, &spec, data);
}

bool try_create_data(const char *yaml, und_data *data, und_error *error)
{
    return make_data(yaml, false, data, error);
}

const und_data *create_data_with_missing_values(const char *yaml)
{
    und_error error = {};
    und_data *data = und_alloc(get_test_arena(), 1, sizeof *data);
    REQUIRE_OK(make_data(yaml, true, data, &error), &error);
    return data;
}

const und_data *create_data(const char *yaml)
{
    und_error error = {};
    und_data *data = und_alloc(get_test_arena(), 1, sizeof *data);
    REQUIRE_OK(try_create_data(yaml, data, &error), &error);
    return data;
}

void check_data_rejected(const char *yaml, const char *expected_message)
{
    und_error error = {};
    und_data data;
    CHECK(!try_create_data(yaml, &data, &error) && error.status == UND_BAD_INPUT);
    CHECK_CONTAINS(error.message, expected_message);
}

const double *read_original_row(const und_data *data, size_t row, int32_t *label)
{
    double *x = und_take(get_test_arena(), data->dim, sizeof *x);
    int32_t row_label = data->read(data->self, row, nullptr, x);
    und_data_to_own_units(data, 1, x, x);
    if (label)
        *label = row_label;
    return x;
}

sample_tile sample_data(void (*fill_tile)(const und_data *, und_tile *, double *),
                        const und_data *data, size_t width)
{
    sample_tile sample = {
        .tile = und_tile_new(get_test_arena(), data->dim, width, und_noise_key_for(1, "test"))};
    sample.x = und_scratch(&sample.tile, data->dim);
    fill_tile(data, &sample.tile, sample.x);
    return sample;
}
