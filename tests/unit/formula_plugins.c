/* Data and processes that are written as formulas. */
#include "harness/data.h"
#include "harness/result_assertions.h"

#include <gsl/gsl_cdf.h>
#include <math.h>

enum { SAMPLE_COUNT = 1 << 16 };

static double compute_origin_log_density(const und_data *data)
{
    und_tile tile = und_tile_new(get_test_arena(), data->dim, UND_LANES, (und_noise_key){});
    double out[UND_LANES];
    data->log_density(data->self, &tile,
                      und_alloc(get_test_arena(), data->dim * UND_LANES, sizeof(double)), out);
    return out[0];
}

/* Checks the fraction of samples whose first coordinate is below `x`, within five standard
 * errors. */
static void check_empirical_cdf(const sample_tile *sample, double x, double expected)
{
    double below_count = 0;
    for (size_t i = 0; i < SAMPLE_COUNT; i++)
        below_count += sample->x[i] < x;
    CHECK_NEAR(below_count / SAMPLE_COUNT, expected,
               5 * sqrt(expected * (1 - expected) / SAMPLE_COUNT));
}

static void test_narrow_gaussian_is_resolved_in_large_box()
{
    const und_data *data = create_data(
        "{type: formula, log_density: '1000 - (x1 - 1)^2/2 - 2*(x2 - x1)^2', box: [-300, 300]}");
    CHECK(data->dim == 2);
    /* The midpoint rule is exact to rounding. */
    CHECK_NEAR(compute_origin_log_density(data), -0.5 - log(M_PI), 1e-11);
    CHECK_NEAR(data->mean[1], 1, 1e-11);
    CHECK_NEAR(data->covariance[1], 1, 1e-11);
    CHECK_NEAR(data->variance[1], 1.25, 1e-11);
    CHECK_NEAR(data->smallest_scale, sqrt(0.2), 0.01); /* from second differences */
    sample_tile sample = sample_data(und_data_draw, data, SAMPLE_COUNT);
    for (int z = -3; z <= 3; z++)
        check_empirical_cdf(&sample, 1 + z, gsl_cdf_ugaussian_P(z));
}

static void test_truncated_density_is_normalized_in_three_dimensions()
{
    const und_data *data = create_data(
        "{type: formula, log_density: -4*x1, box: [[0, 1], [0, 2], [-1, 1]], truncate: true}");
    CHECK(data->smallest_scale == 0);
    CHECK_NEAR(compute_origin_log_density(data), -log(-expm1(-4)), 1e-6); /* (4/96)^4 */
    sample_tile sample = sample_data(und_data_draw, data, SAMPLE_COUNT);
    for (int eighths = 0; eighths <= 8; eighths++)
        check_empirical_cdf(&sample, eighths / 8.0, expm1(-eighths / 2.0) / expm1(-4));
    CHECK_NEAR(
        compute_origin_log_density(create_data("{type: formula, log_density: 0, box: [-1, 3]}")),
        -log(4), 1e-12);
}

static void test_invalid_densities_are_rejected()
{
    static const char *const cases[][2] = {
        {"log_density: -x1^2/2, box: [-2, 2]", "truncate: true"},
        {"log_density: log(x1) - x1, box: [-1, 40]", "undefined or infinite at x1 = -0.99"},
        {"log_density: -1e9*(x1^2 - 1)^2, box: [-2, 2]", "too narrow"},
        {"log_density: -x2^2, box: [[-9, 9]]", "unknown variable \"x2\""},
        {"log_density: -x1^2, box: [9, -9]", "lower end first"},
    };
    for (size_t i = 0; i < sizeof cases / sizeof *cases; i++)
        check_data_rejected(FORMAT("{type: formula, %s}", cases[i][0]), cases[i][1]);
}

static void test_invalid_process_formulas_are_rejected()
{
    static const char *const cases[][2] = {
        {"drift: [\"x1\", \"x2 + * 1\"]", "test.yaml:1:46:"},
        {"drift: -x1", "one formula for each"},
        {"diffusion: x3", "may use x1 to x2, t, pi"},
        {"diffusion: 1/t", "must be finite"},
    };
    for (size_t i = 0; i < sizeof cases / sizeof *cases; i++)
        check_rejected(FORMAT("process: {type: formula, %s}\ndata: moons\n"
                              "stages: {a: {do: simulate, direction: forward}}",
                              cases[i][0]),
                       cases[i][1]);
}

SUITE(formula_plugins, TEST(test_narrow_gaussian_is_resolved_in_large_box),
      TEST(test_truncated_density_is_normalized_in_three_dimensions),
      TEST(test_invalid_densities_are_rejected), TEST(test_invalid_process_formulas_are_rejected))
