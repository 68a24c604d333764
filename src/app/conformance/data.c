/* Checks that a data plugin's declared moments, scales and density agree with its samples. */
#include "app/conformance/determinism.h"
#include "app/conformance/fixture.h"
#include "lib/numerics/moments.h"

#include <math.h>

enum {
    MAX_DRAWS = 1 << 15,
    MIN_DRAWS = 256,
    TARGET_VALUE_COUNT = 1 << 18,
    MAX_INTEGRATED_DIM = 3, /* importance sampling is too noisy above this */
};

/* Exceeded by chance in about 1 of 1e8 comparisons; image data needs thousands of comparisons. */
static constexpr double max_z_score = 6;
/* Rounding error allowed relative to a scale, for example for a constant coordinate. */
static constexpr double rounding_tolerance = 1e-9;
/* The standard deviation of the Gaussian importance-sampling proposal, relative to the data's. */
static constexpr double proposal_std_factor = 1.5;

typedef struct sample_statistics {
    size_t count;
    und_moments *coordinates; /* [dim] */
    und_moments log_density;
    bool labels_in_range, is_binary;
} sample_statistics;

static size_t get_draw_count(const und_data *data)
{
    return (size_t)fmin(MAX_DRAWS, fmax(MIN_DRAWS, (double)TARGET_VALUE_COUNT / (double)data->dim));
}

static void accumulate_tile(sample_statistics *statistics, const und_data *data, und_tile *tile)
{
    size_t width = tile->width;
    double *x = und_scratch(tile, data->dim), *log_density = und_scratch(tile, 1);
    und_data_draw(data, tile, x);
    for (size_t i = 0; i < data->dim; i++)
        und_moments_add(&statistics->coordinates[i], x + i * width, width);
    for (size_t i = 0; i < data->dim * width; i++)
        statistics->is_binary &= x[i] == 0 || x[i] == 1;
    for (size_t lane = 0; lane < width && data->classes; lane++)
        statistics->labels_in_range &=
            tile->label[lane] >= 0 && (size_t)tile->label[lane] < data->classes;
    if (data->log_density) {
        data->log_density(data->self, tile, x, log_density);
        und_moments_add(&statistics->log_density, log_density, width);
    }
}

static sample_statistics compute_sample_statistics(const und_fixture *fixture, und_arena *arena)
{
    sample_statistics statistics = {
        .coordinates = und_alloc(arena, fixture->data.dim, sizeof(und_moments)),
        .labels_in_range = true,
        .is_binary = true,
    };
    und_tile tile = und_fixture_create_tile(fixture, arena);
    for (; statistics.count < get_draw_count(&fixture->data); statistics.count += tile.width) {
        und_mark mark = und_arena_mark(arena);
        tile.noise.particle = statistics.count;
        accumulate_tile(&statistics, &fixture->data, &tile);
        und_arena_rewind(arena, mark);
    }
    return statistics;
}

/* Returns |a - b| / se, or infinity if that is NaN. */
static double compute_z_score(double a, double b, double se)
{
    double z_score = a == b ? 0 : fabs(a - b) / se;
    return isnan(z_score) ? INFINITY : z_score;
}

static void report_z_score(und_check_context *context, const char *description, double z_score)
{
    und_check_record_result(context, z_score <= max_z_score, "%s (%.1f standard errors apart)",
                            description, z_score);
}

static void check_moments(und_check_context *context, const und_data *data,
                          const sample_statistics *statistics)
{
    /* Allows for rare values that were never drawn, which the sample's standard error does not
     * reflect. */
    double rare_value_allowance = data->largest_scale / (double)statistics->count;
    double mean_z_score = 0, variance_z_score = 0, max_std = 0;
    for (size_t i = 0; i < data->dim; i++) {
        und_estimate mean = und_moments_get_mean(&statistics->coordinates[i]);
        und_estimate variance = und_moments_get_variance(&statistics->coordinates[i]);
        double mean_se = mean.se + rare_value_allowance + rounding_tolerance * fabs(mean.value);
        double variance_se = variance.se + rare_value_allowance * data->largest_scale;
        mean_z_score = fmax(mean_z_score, compute_z_score(mean.value, data->mean[i], mean_se));
        variance_z_score =
            fmax(variance_z_score, compute_z_score(variance.value, data->variance[i], variance_se));
        max_std = fmax(max_std, sqrt(data->variance[i]));
    }
    report_z_score(context, "the declared mean matches the sample mean", mean_z_score);
    report_z_score(context, "the declared variance matches the sample variance", variance_z_score);
    und_check_record_result(context,
                            data->largest_scale >= max_std * (1 - rounding_tolerance) &&
                                data->smallest_scale >= 0 &&
                                data->smallest_scale <= data->largest_scale,
                            "the scales (%g to %g) cover the largest standard deviation (%g)",
                            data->smallest_scale, data->largest_scale, max_std);
}

/* Adds p / q and p log p / q at draws from a wide Gaussian q. */
static void accumulate_importance_weights(const und_data *data, und_tile *tile, und_moments *mass,
                                          und_moments *mean_log_density)
{
    size_t width = tile->width;
    double *x = und_scratch(tile, data->dim), *log_p = und_scratch(tile, 1);
    double *weight = und_alloc(tile->scratch, width, sizeof *weight);
    und_normals(&tile->noise, UND_DRAW_STAGE, data->dim, width, x);
    for (size_t i = 0; i < data->dim * width; i++) {
        double std = proposal_std_factor * sqrt(data->variance[i / width]);
        weight[i % width] += x[i] * x[i] / 2 + log(std * sqrt(2 * M_PI));
        x[i] = data->mean[i / width] + std * x[i];
    }
    data->log_density(data->self, tile, x, log_p);
    for (size_t lane = 0; lane < width; lane++) {
        weight[lane] = exp(weight[lane] + log_p[lane]);
        log_p[lane] = weight[lane] > 0 ? weight[lane] * log_p[lane] : 0;
    }
    und_moments_add(mass, weight, width);
    und_moments_add(mean_log_density, log_p, width);
}

static void check_density(und_check_context *context, const und_fixture *fixture,
                          const sample_statistics *statistics)
{
    und_estimate sample_mean = und_moments_get_mean(&statistics->log_density);
    und_check_record_result(context, isfinite(sample_mean.value),
                            "the log-density is finite at every draw");
    if (fixture->data.dim > MAX_INTEGRATED_DIM)
        return;

    und_moments mass = {}, mean_log_density = {};
    und_tile tile = und_fixture_create_tile(fixture, context->setup.arena);
    for (; tile.noise.particle < MAX_DRAWS; tile.noise.particle += tile.width) {
        und_mark mark = und_arena_mark(tile.scratch);
        accumulate_importance_weights(&fixture->data, &tile, &mass, &mean_log_density);
        und_arena_rewind(tile.scratch, mark);
    }
    und_estimate total = und_moments_get_mean(&mass),
                 integral = und_moments_get_mean(&mean_log_density);
    report_z_score(context, "the density integrates to 1",
                   compute_z_score(total.value, 1, total.se));
    report_z_score(
        context, "the sample's entropy matches the density's",
        compute_z_score(sample_mean.value, integral.value, hypot(sample_mean.se, integral.se)));
}

static void compute_data_outputs(const void *self, und_tile *tile, double *out)
{
    const und_data *data = self;
    double *labels = out + data->dim * tile->width;
    und_data_draw(data, tile, out);
    for (size_t lane = 0; lane < tile->width; lane++)
        labels[lane] = tile->label[lane];
    if (data->log_density)
        data->log_density(data->self, tile, out, labels + tile->width);
}

static void check_data(und_check_context *context, und_fixture *fixture,
                       und_fixture *threaded_fixture)
{
    const und_data *data = &fixture->data;
    sample_statistics statistics = compute_sample_statistics(fixture, context->setup.arena);
    check_moments(context, data, &statistics);
    if (data->classes)
        und_check_record_result(context, statistics.labels_in_range,
                                "every label is one of the %zu classes", data->classes);
    if (data->binary)
        und_check_record_result(context, statistics.is_binary, "every value is 0 or 1");
    if (data->log_density && !data->count)
        check_density(context, fixture, &statistics);
    und_check_determinism(context, &(und_determinism_case){.compute_outputs = compute_data_outputs,
                                                           .self = data,
                                                           .threaded_self = &threaded_fixture->data,
                                                           .dim = data->dim,
                                                           .row_count = data->dim + 2});
}

bool und_check_data(und_check_context *context)
{
    return und_check_fixtures(context, UND_DATA, check_data);
}
