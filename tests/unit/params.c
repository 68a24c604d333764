#include "app/yaml/yaml.h"
#include "harness/assertions.h"

#include <math.h>
#include <string.h>
#include <undiffuse/noise.h>
#include <undiffuse/params.h>

typedef struct inner_config {
    size_t bins;
    double rate;
} inner_config;

typedef struct test_config {
    double rate;
    size_t count;
    bool flag;
    int color;
    const char *path;
    und_array values;
    inner_config group, included;
} test_config;

static const char *const colors[] = {"red", "green", nullptr};

static const und_param inner_params[] = {
    {.key = "bins", .type = UND_COUNT, .offset = offsetof(inner_config, bins), .fallback = "8"},
    {.key = "rate", .type = UND_REAL, .offset = offsetof(inner_config, rate)},
    {},
};

static const und_param params[] = {
    {.key = "rate",
     .type = UND_REAL,
     .offset = offsetof(test_config, rate),
     .bounds = UND_POSITIVE,
     .max = 10},
    {.key = "count", .type = UND_COUNT, .offset = offsetof(test_config, count)},
    {.key = "flag", .type = UND_FLAG, .offset = offsetof(test_config, flag)},
    {.key = "colour",
     .type = UND_CHOICE,
     .offset = offsetof(test_config, color),
     .choices = colors},
    {.key = "path", .type = UND_PATH, .offset = offsetof(test_config, path)},
    {.key = "values",
     .type = UND_REALS,
     .offset = offsetof(test_config, values),
     .fallback = "1, 2"},
    {.key = "group",
     .type = UND_GROUP,
     .offset = offsetof(test_config, group),
     .table = inner_params},
    {.key = "rest",
     .type = UND_INCLUDE,
     .offset = offsetof(test_config, included),
     .table = inner_params},
    {},
};

static const und_node *parse_yaml(const char *yaml)
{
    und_error error;
    const und_node *node = nullptr;
    und_place location = {.file = "/home/a.yaml", .line = 1, .column = 1};
    REQUIRE_OK(und_yaml_parse(yaml, location, get_test_arena(), &node, &error), &error);
    return node;
}

static test_config read_config(const und_node *node)
{
    test_config config;
    und_error error;
    REQUIRE_OK(und_params_read(params, node, "thing", &config, get_test_arena(), &error), &error);
    return config;
}

static void check_error_message(const char *yaml, const char *expected_message)
{
    test_config config;
    und_error error = {};
    set_test_context("%s", yaml);
    CHECK(!und_params_read(params, parse_yaml(yaml), "thing", &config, get_test_arena(), &error));
    CHECK(error.status == UND_BAD_INPUT);
    CHECK_CONTAINS(error.message, expected_message);
}

static void test_absent_keys_use_defaults_or_stay_unset()
{
    test_config config = read_config(nullptr);
    CHECK(isnan(config.rate) && config.count == UND_UNSET && config.color == UND_NO_CHOICE);
    CHECK(!config.flag && !config.path);
    CHECK(config.values.rank == 1 && config.values.count == 2 && config.values.values[1] == 2);
    CHECK(config.group.bins == 8 && config.included.bins == 8);
}

static void test_earlier_parameter_overrides_included_one()
{
    test_config config = read_config(parse_yaml("{rate: 2, bins: 3, group: {rate: 4}}"));
    CHECK(config.rate == 2 && isnan(config.included.rate) && config.group.rate == 4);
    CHECK(config.included.bins == 3 && config.group.bins == 8);
}

static void test_counts_accept_exponents_and_separators()
{
    const char *const million[] = {"1000000", "1e6", "1_000_000", "1.0E+6", "+1000000"};
    for (size_t i = 0; i < sizeof million / sizeof *million; i++)
        CHECK(read_config(parse_yaml(FORMAT("count: %s", million[i]))).count == 1000000);
    CHECK(read_config(parse_yaml("count: 010")).count == 10);
    CHECK(read_config(parse_yaml("count: 12345678901234567891")).count == 12345678901234567891U);
}

static void test_arrays_preserve_shape()
{
    CHECK(read_config(parse_yaml("values: 3")).values.rank == 0);
    und_array matrix = read_config(parse_yaml("values: [[1, 2, 3], [4, 5, 6]]")).values;
    CHECK(matrix.rank == 2 && matrix.shape[0] == 2 && matrix.shape[1] == 3);
    CHECK(matrix.count == 6 && matrix.values[3] == 4);
}

static void test_paths_are_relative_to_experiment_file()
{
    CHECK(strcmp(read_config(parse_yaml("path: x/b.csv")).path, "/home/x/b.csv") == 0);
    CHECK(strcmp(read_config(parse_yaml("path: /b.csv")).path, "/b.csv") == 0);
}

static void test_errors_include_location_cause_and_hint()
{
    check_error_message(
        "flag: yes\ncuont: 1",
        "/home/a.yaml:2:1: unknown key \"cuont\" for thing; did you mean \"count\"?");
    check_error_message("num_bins: 1", "did you mean \"bins\"?");
    check_error_message("zzz: 1", "the choices are rate, count,");
    check_error_message("group: {bnis: 1}", "1:9: unknown key \"bnis\" for group");
    check_error_message("colour: gren", "did you mean \"green\"?");
    check_error_message("rate: 0,5", "decimal comma");
    check_error_message("rate: 1/3", "arithmetic");
    check_error_message("rate: 0", "1:7: rate must be greater than 0");
    check_error_message("rate: 11", "at most 10");
    check_error_message("rate: 1e999", "too large");
    check_error_message("rate: nan", "expected a number");
    check_error_message("rate: 0x1", "expected a number");
    check_error_message("rate: [1]", "not a list");
    check_error_message("count: 2.5", "non-negative integer, not 2.5");
    check_error_message("count: -1", "non-negative integer, not -1");
    check_error_message("count: 1e30", "too large");
    check_error_message("flag: maybe", "true or false");
    check_error_message("values: [[1, 2], [3]]", "1:18: the lists in values differ in length");
    check_error_message("values: [1, [2]]", "not a list");
    check_error_message("values: []", "at least one");
    check_error_message("values: [[[[1]]]]", "deep");
    check_error_message("group: 3", "must be a map");
}

static void test_written_parameters_round_trip()
{
    test_config config =
        read_config(parse_yaml("{rate: 1e-5, count: 1e3, colour: green, values: [[1], [0.1]]}"));
    const und_node *written = und_params_write(params, &config, get_test_arena());
    CHECK(und_node_equal(written,
                         parse_yaml("{rate: 1.0e-05, count: 1000, flag: false, colour: green, "
                                    "values: [[1], [0.1]], group: {bins: 8}, bins: 8}")));
    test_config reread = read_config(written);
    CHECK(und_node_equal(und_params_write(params, &reread, get_test_arena()), written));
}

static void test_numbers_round_trip_through_text()
{
    enum { COUNT = 2000 };
    double z[COUNT];
    und_particle_normals(&(und_noise){}, 0, COUNT, z);
    for (size_t i = 0; i < COUNT; i++) {
        double value = ldexp(z[i], (int)i - COUNT / 2), parsed = NAN;
        und_error error;
        REQUIRE_OK(und_node_real(und_node_number(get_test_arena(), value), &parsed, &error),
                   &error);
        CHECK(parsed == value);
    }
}

static void test_map_updates_return_modified_copy()
{
    const und_node *map = parse_yaml("{a: 1, b: 2}"), *three = parse_yaml("3");
    CHECK(und_node_equal(und_node_with(get_test_arena(), map, "a", three),
                         parse_yaml("{b: 2, a: 3}")));
    CHECK(und_node_equal(und_node_with(get_test_arena(), map, "a", nullptr), parse_yaml("{b: 2}")));
    CHECK(
        und_node_equal(und_node_with(get_test_arena(), nullptr, "c", three), parse_yaml("{c: 3}")));
    CHECK(und_node_equal(und_node_copy(get_test_arena(), map), parse_yaml("{a: 1, b: 2}")));
    CHECK(!und_node_equal(map, parse_yaml("{a: 1, c: 2}")));
}

SUITE(params, TEST(test_absent_keys_use_defaults_or_stay_unset),
      TEST(test_earlier_parameter_overrides_included_one),
      TEST(test_counts_accept_exponents_and_separators), TEST(test_arrays_preserve_shape),
      TEST(test_paths_are_relative_to_experiment_file),
      TEST(test_errors_include_location_cause_and_hint), TEST(test_written_parameters_round_trip),
      TEST(test_numbers_round_trip_through_text), TEST(test_map_updates_return_modified_copy))
