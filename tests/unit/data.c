/* Tests of the data generators, and of the statistics that the host computes for any data. */
#include "harness/data.h"

#include <undiffuse/matrix.h>
#include <undiffuse/mixture.h>

#include <math.h>

enum { SAMPLE_COUNT = 8192 };

typedef struct mean_accumulator {
    double sum, sum_of_squares, count;
} mean_accumulator;

static void add_sample(mean_accumulator *accumulator, double value)
{
    accumulator->sum += value;
    accumulator->sum_of_squares += value * value;
    accumulator->count++;
}

/* The tolerance is five standard errors, plus a rounding allowance for constant values. */
static void check_mean(mean_accumulator accumulator, double expected)
{
    double mean = accumulator.sum / accumulator.count;
    double variance = fmax(0, accumulator.sum_of_squares / accumulator.count - mean * mean);
    CHECK_NEAR(mean, expected, 5 * sqrt(variance / accumulator.count) + 1e-12);
}

/* Returns the density of a 2-D mixture with `added_variance` added to every variance. */
static double compute_planar_density(const und_mixture *mixture, double added_variance, double x,
                                     double y)
{
    static const double identity[] = {1, 0, 0, 1};
    double sum = 0;
    for (size_t k = 0; k < mixture->count; k++) {
        const double *axes = mixture->axes ? mixture->axes + 4 * k : identity;
        double dx = x - mixture->means[2 * k];
        double dy = y - mixture->means[2 * k + 1];
        double u = axes[0] * dx + axes[1] * dy;
        double v = axes[2] * dx + axes[3] * dy;
        double variance_u = mixture->variances[2 * k] + added_variance;
        double variance_v = mixture->variances[2 * k + 1] + added_variance;
        double squared_distance = u * u / variance_u + v * v / variance_v;
        if (squared_distance < 100) /* negligible beyond ten standard deviations */
            sum += mixture->weights[k] * exp(-squared_distance / 2) /
                   (2 * M_PI * sqrt(variance_u * variance_v));
    }
    return sum;
}

static double compute_max_eigenvalue(const und_data *data)
{
    double *values = und_alloc(get_test_arena(), data->dim, sizeof *values);
    double *axes = und_alloc(get_test_arena(), data->dim * data->dim, sizeof *axes);
    und_symmetric_eigen(data->dim, und_data_covariance(data, get_test_arena()), values, axes);
    return values[0];
}

static void test_samples_match_declared_moments()
{
    static const char *const cases[] = {
        "gaussian",
        "{type: gaussian, mean: [1e8, -3], covariance: [[1, 1.8], [1.8, 4]]}",
        "{type: gaussian, dim: 3, mean: 2, std: [1, 0, 5]}",
        "{type: mixture, means: [-2, 5], std: [1, 0.1], weights: [3, 1]}",
        "{type: mixture, means: [[1e8, 0], [100000002, 1]], std: [[1, 2], [3, 0.5]]}",
        ("{type: mixture, means: [[0, 0, 0], [1, 2, 3]], covariances: "
         "[[[2, 1, 0], [1, 2, 1], [0, 1, 2]], [[1, -1, 0], [-1, 1, 0], [0, 0, 3]]]}"),
        "{type: points, values: [[100000000, 1], [100000001, 5], [100000003, 0]]}",
        "swiss_roll",
        "{type: swiss_roll, noise: 0.1}",
        "moons",
        "circles",
        "checkerboard",
        "{type: heartbeat, length: 7, period: 3}",
        "{type: moons, size: 5}",
    };
    for (size_t c = 0; c < sizeof cases / sizeof *cases; c++) {
        set_test_context("%s", cases[c]);
        const und_data *data = create_data(cases[c]);
        const double *covariance = und_data_covariance(data, get_test_arena());
        const double *x = sample_data(und_data_draw, data, SAMPLE_COUNT).x;
        for (size_t i = 0; i < data->dim; i++)
            for (size_t j = 0; j <= i; j++) {
                mean_accumulator offset = {};
                mean_accumulator product = {};
                for (size_t n = 0; n < SAMPLE_COUNT; n++) {
                    double a = x[i * SAMPLE_COUNT + n] - data->mean[i];
                    add_sample(&offset, a);
                    add_sample(&product, a * (x[j * SAMPLE_COUNT + n] - data->mean[j]));
                }
                check_mean(offset, 0);
                check_mean(product, covariance[j * data->dim + i]);
                CHECK_NEAR(covariance[i * data->dim + i], data->variance[i], 1e-12);
            }
        CHECK(data->largest_scale >= sqrt(compute_max_eigenvalue(data)) * (1 - 1e-12));
    }
}

static void test_parameters_determine_moments()
{
    const und_data *data = create_data("gaussian");
    CHECK(data->dim == 1 && data->mean[0] == 0 && data->variance[0] == 1);

    data = create_data("{type: gaussian, mean: 1e8, covariance: [[1, 1.8], [1.8, 4]]}");
    CHECK(data->mean[1] == 1e8);
    CHECK_NEAR(und_data_covariance(data, get_test_arena())[1], 1.8, 1e-14);
    CHECK_NEAR(pow(data->smallest_scale, 2), (5 - sqrt(9 + 4 * 1.8 * 1.8)) / 2, 1e-14);

    /* A flat list is indexed by component, and a nested list by coordinate. */
    const char *coincident_means = "type: mixture, means: [[0, 0], [0, 0]]";
    CHECK(create_data(FORMAT("{%s, std: [1, 3]}", coincident_means))->variance[0] == 5);
    CHECK(create_data(FORMAT("{%s, std: [[1, 3]]}", coincident_means))->variance[1] == 9);

    data = create_data("swiss_roll"); /* the quadrature is accurate to 1e-4 without noise */
    CHECK_NEAR(hypot(data->mean[0], data->mean[1]), 0, 1e-4);
    CHECK_NEAR(data->variance[0] + data->variance[1], 2, 1e-3);
}

static void test_invalid_parameters_are_rejected()
{
    check_data_rejected("{type: gaussian, covariance: [[1, 0.5], [0.4, 1]]}", "symmetric");
    check_data_rejected("{type: gaussian, covariance: [[1, 2], [2, 1]]}", "eigenvalue -1");
    check_data_rejected("{type: gaussian, mean: [0, 0], std: [1, 1, 1]}", "dimension is 2");
    check_data_rejected("{type: gaussian, std: 1, covariance: [[1]]}", "mutually exclusive");
    check_data_rejected("{type: mixture, means: [0, 1], weights: [1]}", "each of the 2 means");
    check_data_rejected("{type: mixture, means: [0, 1], std: [1, 2, 3]}", "2 components");
    check_data_rejected("{type: mixture, means: [0, 1], covariances: [[[1]], [[-1]]]}",
                        "covariance 2");
    check_data_rejected("{type: heartbeat, length: 4}", "must not exceed");
    check_data_rejected("{type: points, values: [1, 2], size: 3}", "only 2");
    check_data_rejected("{type: moons, size: 1e15}", "memory");
}

static void test_mixture_label_is_component_index()
{
    const und_data *data = create_data("{type: mixture, means: [0, 100, 200], weights: [1, 2, 5]}");
    sample_tile sample = sample_data(und_data_draw, data, SAMPLE_COUNT);
    mean_accumulator last_component_fraction = {};
    bool labels_match = true;
    for (size_t n = 0; n < SAMPLE_COUNT; n++) {
        labels_match &= sample.tile.label[n] == lround(sample.x[n] / 100);
        add_sample(&last_component_fraction, sample.tile.label[n] == 2);
    }
    CHECK(labels_match && data->classes == 3);
    check_mean(last_component_fraction, 5.0 / 8);
}

/* The grid sum converges geometrically, so the tolerance is that of the four known decimals. */
static void test_quadrature_mixtures_match_known_entropy()
{
    static const struct {
        const char *name;
        double entropy;
        size_t max_node_count;
    } cases[] = {{"moons", 2.3939, 80}, {"circles", 3.2681, 96}};
    const double step = 0.1;
    const int grid_radius = 48;
    for (size_t c = 0; c < sizeof cases / sizeof *cases; c++) {
        set_test_context("%s", cases[c].name);
        const und_data *data = create_data(cases[c].name);
        double entropy = 0;
        for (int i = -grid_radius; i <= grid_radius; i++)
            for (int j = -grid_radius; j <= grid_radius; j++) {
                double p = compute_planar_density(data->mixture, 0, i * step, j * step);
                entropy -= p > 0 ? step * step * p * log(p) : 0;
            }
        CHECK_NEAR(entropy, cases[c].entropy, 1e-4);
        CHECK(data->mixture->is_quadrature && data->mixture->count <= cases[c].max_node_count);

        const double *x = sample_data(und_data_draw, data, SAMPLE_COUNT).x;
        mean_accumulator negative_log_density = {};
        for (size_t n = 0; n < SAMPLE_COUNT; n++)
            add_sample(&negative_log_density,
                       -log(compute_planar_density(data->mixture, 0, x[n], x[SAMPLE_COUNT + n])));
        check_mean(negative_log_density, cases[c].entropy);
    }
}

/* Convolved with noise of std sigma, a curve has the density 1 / (speed sqrt(2 pi) sigma) along its
 * ridge. The nodes deviate by up to 3e-4 from the curve, which lowers the ridge by 4% at this
 * sigma. */
static void test_noiseless_swiss_roll_has_expected_ridge_density()
{
    const double sigma = 1e-3;
    const double pooled_std = 6.7891;
    const und_data *data = create_data("swiss_roll");
    const double *x = sample_data(und_data_draw, data, SAMPLE_COUNT).x;
    for (size_t n = 0; n < SAMPLE_COUNT / UND_LANES; n++) {
        double unscaled_x = pooled_std * x[n] + 2;
        double u = hypot(unscaled_x, pooled_std * x[SAMPLE_COUNT + n] + 0.2122);
        CHECK_NEAR(unscaled_x, u * cos(u), 2e-3); /* the constants have five figures */
        if (fabs(u - 3 * M_PI) > 1.48 * M_PI)
            continue;
        double speed = 3 * M_PI * hypot(1, u) / pooled_std;
        double density =
            compute_planar_density(data->mixture, sigma * sigma, x[n], x[SAMPLE_COUNT + n]);
        CHECK_NEAR(density * speed * sqrt(2 * M_PI) * sigma, 1, 0.06);
    }
}

static void test_checkerboard_is_uniform_on_its_cells()
{
    const und_data *data = create_data("checkerboard");
    sample_tile sample = sample_data(und_data_draw, data, SAMPLE_COUNT);
    const double query_points[][2] = {{1, 1}, {1, -1}, {5, 1}};
    for (size_t n = 0; n < 3; n++) {
        sample.x[n] = query_points[n][0];
        sample.x[SAMPLE_COUNT + n] = query_points[n][1];
    }
    double *log_density = und_scratch(&sample.tile, 1);
    data->log_density(data->self, &sample.tile, sample.x, log_density);
    size_t inside_count = 0;
    for (size_t n = 0; n < SAMPLE_COUNT; n++)
        inside_count += fabs(log_density[n] + 3.4657) < 1e-4;
    CHECK(inside_count == SAMPLE_COUNT - 2 && log_density[1] == -INFINITY &&
          log_density[2] == -INFINITY);
}

static void test_heartbeat_samples_match_one_phase()
{
    enum { LENGTH = 20, PERIOD = 5 };
    const und_data *data = create_data("heartbeat");
    const double *x = sample_data(und_data_draw, data, UND_LANES).x;
    CHECK(data->binary && data->dim == LENGTH && data->mixture->count == PERIOD);
    for (size_t n = 0; n < UND_LANES; n++) {
        size_t phase = 0;
        while (phase < PERIOD - 1 && x[phase * UND_LANES + n] == 0)
            phase++;
        for (size_t i = 0; i < LENGTH; i++) {
            CHECK(x[i * UND_LANES + n] == (i % PERIOD == phase));
            CHECK(x[i * UND_LANES + n] == data->mixture->means[phase * LENGTH + i]);
        }
    }
}

/* Two pixels d apart share a disc with probability B / (2 A - B), where A is the mean area of a
 * disc and B the mean area that two such discs d apart have in common. */
static void test_dead_leaves_match_known_correlation()
{
    enum { SIDE = 8, IMAGE_COUNT = 2048, RADIUS_COUNT = 2000 };
    const double min_radius = 1;
    const double max_radius = 6;
    double area = 0;
    double overlap_area = 0;
    for (int k = 0; k < RADIUS_COUNT; k++) {
        double r = min_radius + (max_radius - min_radius) * (k + 0.5) / RADIUS_COUNT;
        area += M_PI / r;
        overlap_area += (2 * r * r * acos(0.5 / r) - 0.5 * sqrt(4 * r * r - 1)) / (r * r * r);
    }
    const und_data *data =
        create_data("{type: dead_leaves, side: 8, radius_min: 1, radius_max: 6, noise: 0}");
    const double *x = sample_data(und_data_draw, data, IMAGE_COUNT).x;
    const size_t pixels[] = {0, SIDE * SIDE / 2 + SIDE / 2}; /* a corner and the center */
    for (size_t p = 0; p < 2; p++) {
        mean_accumulator equal_neighbor_fraction = {};
        mean_accumulator second_moment = {};
        for (size_t n = 0; n < IMAGE_COUNT; n++) {
            double gray_level = x[pixels[p] * IMAGE_COUNT + n];
            add_sample(&equal_neighbor_fraction,
                       gray_level == x[(pixels[p] + 1) * IMAGE_COUNT + n]);
            add_sample(&second_moment, gray_level * gray_level);
        }
        check_mean(equal_neighbor_fraction, overlap_area / (2 * area - overlap_area));
        check_mean(second_moment, data->variance[0]);
    }
    CHECK(data->largest_scale >= sqrt(compute_max_eigenvalue(data)));
}

static void test_fixed_size_sets_are_nested_and_keep_distribution()
{
    const und_data *small = create_data("{type: moons, size: 10}");
    const und_data *large = create_data("{type: moons, size: 3000}");
    CHECK(small->count == 10 && small->mixture && und_data_has_held_out(small));
    sample_tile training = sample_data(und_data_take, small, UND_LANES);
    sample_tile held_out = sample_data(und_data_take_held_out, small, UND_LANES);
    for (size_t n = 0; n < UND_LANES; n++) {
        int32_t label;
        const double *row = read_original_row(large, n % 10, &label);
        CHECK(training.x[n] == row[0] && training.x[UND_LANES + n] == row[1]);
        CHECK(training.tile.label[n] == label && held_out.x[n] != row[0]);
    }
    CHECK(create_data("{type: gaussian, std: 50, size: 1}")->largest_scale >= 50);
}

static void test_largest_scale_is_tight_upper_bound()
{
    CHECK(create_data("{type: gaussian, dim: 1000}")->largest_scale == 1);
    const und_data *isotropic = create_data("{type: gaussian, dim: 100, size: 2000}");
    double exact_scale = sqrt(compute_max_eigenvalue(isotropic));
    CHECK(isotropic->largest_scale >= exact_scale && isotropic->largest_scale < 1.5 * exact_scale);

    /* One row in 100,000 holds nearly all the variance, and a subset is unlikely to include it. */
    const und_data *rare_outlier = create_data("{type: mixture, means: [[0, 0], [1e6, 1e6]], "
                                               "weights: [1, 2e-5], size: 200000}");
    exact_scale = sqrt(compute_max_eigenvalue(rare_outlier));
    CHECK(exact_scale > 100 && rare_outlier->largest_scale >= exact_scale * (1 - 1e-9) &&
          rare_outlier->largest_scale < 1.5 * exact_scale);
}

static void test_high_dimensional_covariance_matches_direct_sum()
{
    enum { DIM = 70, COUNT = 300 }; /* more than one panel, and more than one chunk */
    const und_data *data = create_data("{type: gaussian, dim: 70, mean: 5, size: 300}");
    const double *covariance = und_data_covariance(data, get_test_arena());
    double *expected = und_alloc(get_test_arena(), DIM * DIM, sizeof *expected);
    for (size_t n = 0; n < COUNT; n++) {
        const double *x = read_original_row(data, n, nullptr);
        for (size_t k = 0; k < DIM * DIM; k++)
            expected[k] +=
                (x[k / DIM] - data->mean[k / DIM]) * (x[k % DIM] - data->mean[k % DIM]) / COUNT;
    }
    for (size_t k = 0; k < DIM * DIM; k++)
        CHECK_NEAR(covariance[k], expected[k], 1e-13);
}

SUITE(data, TEST(test_samples_match_declared_moments), TEST(test_parameters_determine_moments),
      TEST(test_invalid_parameters_are_rejected), TEST(test_mixture_label_is_component_index),
      TEST(test_quadrature_mixtures_match_known_entropy),
      TEST(test_noiseless_swiss_roll_has_expected_ridge_density),
      TEST(test_checkerboard_is_uniform_on_its_cells), TEST(test_heartbeat_samples_match_one_phase),
      TEST(test_dead_leaves_match_known_correlation),
      TEST(test_fixed_size_sets_are_nested_and_keep_distribution),
      TEST(test_largest_scale_is_tight_upper_bound),
      TEST(test_high_dimensional_covariance_matches_direct_sum))
