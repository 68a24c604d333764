/* Fits a sum of Gaussians to r. It samples q, the product of r and a Gaussian g with the data's
 * moments, in the few directions that r depends on; fits a mixture to q; and divides that by g. */
#include "lib/guidance/twist.h"

#include <math.h>
#include <undiffuse/matrix.h>

enum {
    PROBE_COUNT = 1024,
    SAMPLE_COUNT = 2048,
    MAX_IMPORTANCE_VALUES = 1 << 22,
    MAX_GAUSSIAN_COUNT = 24,
    EM_ITERATION_COUNT = 24,
};

/* The fitted variances are multiplied by this, so that r over the surrogate has light tails. They
 * are at most max_variance_ratio of g's. */
static constexpr double variance_inflation = 2;
static constexpr double max_variance_ratio = 0.5;
static constexpr double min_effective_size = 16;

/* Coordinates are z = (B x - B mean) / std, in which g is standard. */
typedef struct surrogate_fit {
    const und_guidance_context *context;
    const und_data *data;
    und_arena *scratch;
    size_t count, indices[UND_MAX_CUBATURE_DIM];
    double *direction; /* [dim], in place of `indices` */
    double mean[UND_MAX_CUBATURE_DIM], std[UND_MAX_CUBATURE_DIM];
    double *samples; /* of q: [count][SAMPLE_COUNT] */
    double log_evidence;
} surrogate_fit;

static double *evaluate_log_r(const surrogate_fit *fit, const und_tile *tile, const double *x)
{
    const und_evidence *evidence = &fit->context->evidence;
    double *log_r = und_scratch(tile, 1);
    const und_mark mark = und_arena_mark(tile->scratch);
    evidence->weigh(evidence->self, tile,
                    und_broadcast_rows(tile, evidence->rows, fit->context->observation), 0, x,
                    log_r, und_scratch(tile, tile->dim));
    und_arena_rewind(tile->scratch, mark);
    return log_r;
}

/* Samples g. If scale_count > 1, lane i has its spread multiplied by 2^(i mod scale_count). */
static double *draw_gaussian(const surrogate_fit *fit, const und_tile *tile, unsigned draw,
                             size_t scale_count)
{
    double *x = und_scratch(tile, tile->dim);
    und_normals(&tile->noise, draw, tile->dim, tile->width, x);
    for (size_t i = 0; i < tile->dim; i++)
        for (size_t lane = 0; lane < tile->width; lane++)
            x[i * tile->width + lane] = fit->data->mean[i] + sqrt(fit->data->variance[i]) *
                                                                 ldexp(x[i * tile->width + lane],
                                                                       (int)(lane % scale_count));
    return x;
}

typedef struct r_properties {
    bool is_finite, is_quadratic;
    size_t active_count; /* of coordinates that r depends on; counting stops above the maximum */
} r_properties;

static r_properties probe_likelihood(surrogate_fit *fit)
{
    enum { SCALE_COUNT = 4, POINT_COUNT = 4 };
    const double third_difference[POINT_COUNT] = {1, -3, 3, -1}, tolerance = 1e-9;
    const size_t dim = fit->data->dim;
    const und_tile tile =
        und_tile_new(fit->scratch, dim, PROBE_COUNT, und_noise_key_for(0, "probe"));
    const double *start = draw_gaussian(fit, &tile, 0, SCALE_COUNT);
    const double *end = draw_gaussian(fit, &tile, 1, SCALE_COUNT);
    double *x = und_scratch(&tile, dim);
    const double *log_r[POINT_COUNT];
    for (size_t k = POINT_COUNT; k-- > 0;) {
        const double fraction = (double)k / (POINT_COUNT - 1);
        und_combine2(dim * PROBE_COUNT, 1 - fraction, start, fraction, end, x);
        log_r[k] = evaluate_log_r(fit, &tile, x);
    }
    r_properties properties = {.is_finite = true, .is_quadratic = true};
    for (size_t lane = 0; lane < PROBE_COUNT; lane++) {
        double sum = 0, magnitude = 0;
        for (size_t k = 0; k < POINT_COUNT; k++) {
            sum += third_difference[k] * log_r[k][lane];
            magnitude += fabs(log_r[k][lane]);
        }
        properties.is_finite &= isfinite(sum);
        properties.is_quadratic &= isfinite(sum) && fabs(sum) <= tolerance * magnitude;
    }
    for (size_t i = 0; !properties.is_quadratic && i < dim; i++) {
        und_scale(PROBE_COUNT, 1, end + i * PROBE_COUNT, x + i * PROBE_COUNT);
        const double *changed = evaluate_log_r(fit, &tile, x);
        und_scale(PROBE_COUNT, 1, start + i * PROBE_COUNT, x + i * PROBE_COUNT);
        bool is_active = false;
        for (size_t lane = 0; lane < PROBE_COUNT; lane++)
            is_active |= changed[lane] != log_r[0][lane];
        if (is_active && properties.active_count++ == UND_MAX_CUBATURE_DIM)
            break;
        if (is_active)
            fit->indices[properties.active_count - 1] = i;
    }
    return properties;
}

/* An und_evidence's `weigh` in z, with the other coordinates at their means. */
static void weigh_active_coordinates(const void *self, const und_tile *tile, const double *, double,
                                     const double *z, double *log_r, double *)
{
    const surrogate_fit *fit = self;
    const size_t width = tile->width;
    und_tile full_tile = *tile;
    full_tile.dim = fit->data->dim;
    double *x = und_broadcast_rows(tile, full_tile.dim, fit->data->mean);
    for (size_t j = 0; j < fit->count; j++)
        und_combine2(width, 1, x + fit->indices[j] * width, fit->std[j], z + j * width,
                     x + fit->indices[j] * width);
    und_scale(width, 1, evaluate_log_r(fit, &full_tile, x), log_r);
}

static bool sample_by_cubature(surrogate_fit *fit)
{
    static const double zeros[UND_MAX_CUBATURE_DIM] = {}, ones[UND_MAX_CUBATURE_DIM] = {1, 1, 1};
    for (size_t j = 0; j < fit->count; j++) {
        fit->mean[j] = fit->data->mean[fit->indices[j]];
        fit->std[j] = sqrt(fit->data->variance[fit->indices[j]]);
    }
    const und_mixture standard = {
        .dim = fit->count, .count = 1, .weights = ones, .means = zeros, .variances = ones};
    const und_conditioning_problem problem = {
        und_data_with_mixture(&(und_data){.dim = fit->count}, &standard, fit->scratch),
        &(und_evidence){.self = fit, .weigh = weigh_active_coordinates}, zeros, fit->scratch};
    und_conditional conditional;
    if (und_condition_by_cubature(&problem, &conditional) != UND_CONDITIONED)
        return false;
    const und_tile tile =
        und_tile_new(fit->scratch, fit->count, SAMPLE_COUNT, und_noise_key_for(0, "surrogate"));
    conditional.draw(conditional.self, &tile, nullptr, fit->samples);
    fit->log_evidence = conditional.log_evidence;
    return true;
}

/* For a constraint on many coordinates: the one direction is that in which r moves the mean. */
static bool sample_by_importance(surrogate_fit *fit)
{
    const und_data *data = fit->data;
    const size_t width = (MAX_IMPORTANCE_VALUES / data->dim / UND_LANES + 1) * UND_LANES;
    const und_tile tile =
        und_tile_new(fit->scratch, data->dim, width, und_noise_key_for(0, "surrogate"));
    const double *x = draw_gaussian(fit, &tile, 0, 1);
    double *weights = evaluate_log_r(fit, &tile, x);
    fit->log_evidence = und_normalize_log_weights(width, weights) - log((double)width);
    if (!isfinite(fit->log_evidence) ||
        und_compute_dot_product(width, weights, weights) > 1 / min_effective_size)
        return false;

    double *direction = fit->direction = und_alloc(fit->scratch, data->dim, sizeof *direction);
    for (size_t i = 0; i < data->dim; i++)
        if (data->variance[i] > 0)
            direction[i] =
                (und_compute_dot_product(width, weights, x + i * width) - data->mean[i]) /
                data->variance[i];
    und_scale(data->dim, 1 / sqrt(und_compute_dot_product(data->dim, direction, direction)),
              direction, direction);
    fit->count = 1;
    fit->mean[0] = und_compute_dot_product(data->dim, direction, data->mean);
    fit->std[0] = 0;
    for (size_t i = 0; i < data->dim; i++)
        fit->std[0] = hypot(fit->std[0], direction[i] * sqrt(data->variance[i]));
    const double *cumulative = und_accumulate_weights(width, weights, fit->scratch);
    double *projections = und_scratch(&tile, 1);
    und_matrix_apply(1, data->dim, direction, false, width, x, projections);
    for (size_t n = 0; n < SAMPLE_COUNT; n++) {
        const size_t lane =
            und_find_cumulative_index(width, cumulative, ((double)n + 0.5) / SAMPLE_COUNT);
        fit->samples[n] = (projections[lane] - fit->mean[0]) / fit->std[0];
    }
    return true;
}

/* A mixture whose components share a diagonal covariance. */
typedef struct fitted_mixture {
    size_t count;
    double weights[MAX_GAUSSIAN_COUNT], means[MAX_GAUSSIAN_COUNT][UND_MAX_CUBATURE_DIM];
    double variances[UND_MAX_CUBATURE_DIM];
} fitted_mixture;

static void run_em_iteration(const surrogate_fit *fit, fitted_mixture *mixture,
                             double *responsibilities)
{
    const double min_variance = 1e-10, min_mass = 1e-9;
    for (size_t k = 0; k < mixture->count; k++) {
        double *row = responsibilities + k * SAMPLE_COUNT;
        und_fill(SAMPLE_COUNT, log(mixture->weights[k]), row);
        for (size_t j = 0; j < fit->count; j++)
            for (size_t n = 0; n < SAMPLE_COUNT; n++)
                row[n] -= pow(fit->samples[j * SAMPLE_COUNT + n] - mixture->means[k][j], 2) /
                          (2 * mixture->variances[j]);
    }
    und_softmax(mixture->count, SAMPLE_COUNT, responsibilities, nullptr);
    und_fill(fit->count, min_variance, mixture->variances);
    for (size_t k = 0; k < mixture->count; k++) {
        const double *row = responsibilities + k * SAMPLE_COUNT;
        double mass = min_mass;
        for (size_t n = 0; n < SAMPLE_COUNT; n++)
            mass += row[n];
        mixture->weights[k] = mass / SAMPLE_COUNT;
        for (size_t j = 0; j < fit->count; j++) {
            const double *z = fit->samples + j * SAMPLE_COUNT;
            mixture->means[k][j] = und_compute_dot_product(SAMPLE_COUNT, row, z) / mass;
            for (size_t n = 0; n < SAMPLE_COUNT; n++)
                mixture->variances[j] +=
                    row[n] * pow(z[n] - mixture->means[k][j], 2) / SAMPLE_COUNT;
        }
    }
}

/* Starts from the samples that are farthest from each other, so that minor modes are covered. */
static fitted_mixture fit_mixture(const surrogate_fit *fit)
{
    fitted_mixture mixture = {.count = MAX_GAUSSIAN_COUNT * fit->count / UND_MAX_CUBATURE_DIM};
    double *distances = und_take(fit->scratch, SAMPLE_COUNT, sizeof *distances);
    und_fill(SAMPLE_COUNT, INFINITY, distances);
    size_t farthest = 0;
    for (size_t k = 0; k < mixture.count; k++) {
        mixture.weights[k] = 1;
        for (size_t j = 0; j < fit->count; j++)
            mixture.means[k][j] = fit->samples[j * SAMPLE_COUNT + farthest];
        for (size_t n = 0; n < SAMPLE_COUNT; n++) {
            double distance = 0;
            for (size_t j = 0; j < fit->count; j++)
                distance += pow(fit->samples[j * SAMPLE_COUNT + n] - mixture.means[k][j], 2);
            distances[n] = fmin(distances[n], distance);
        }
        for (size_t n = 0; n < SAMPLE_COUNT; n++)
            farthest = distances[n] > distances[farthest] ? n : farthest;
    }
    und_fill(fit->count, distances[farthest] / 4 + 1e-10, mixture.variances);
    double *responsibilities = und_take(fit->scratch, mixture.count * SAMPLE_COUNT, sizeof(double));
    for (size_t i = 0; i < EM_ITERATION_COUNT; i++)
        run_em_iteration(fit, &mixture, responsibilities);
    return mixture;
}

/* N(z; m, v) / N(z; 0, 1) = N(z; c, h) / N(c; 0, 1 + h), with h = v / (1 - v) and c = m (1 + h). */
static const und_surrogate *divide_by_gaussian(const surrogate_fit *fit,
                                               const fitted_mixture *mixture, und_arena *arena)
{
    const size_t count = fit->count;
    double *noise_variances = und_take(arena, count, sizeof *noise_variances);
    double *variances = und_take(arena, count, sizeof *variances);
    double *centers = und_take(arena, mixture->count * count, sizeof *centers);
    double *log_weights = und_take(arena, mixture->count, sizeof *log_weights);
    for (size_t k = 0; k < mixture->count; k++)
        log_weights[k] = fit->log_evidence + log(mixture->weights[k]);
    for (size_t j = 0; j < count; j++) {
        const double v = fmin(variance_inflation * mixture->variances[j], max_variance_ratio);
        const double h = v / (1 - v);
        variances[j] = fit->std[j] * fit->std[j];
        noise_variances[j] = h * variances[j];
        for (size_t k = 0; k < mixture->count; k++) {
            const double c = mixture->means[k][j] * (1 + h);
            centers[k * count + j] = fit->mean[j] + fit->std[j] * c;
            log_weights[k] += (c * c / (1 + h) + log(2 * M_PI * (1 + h) * variances[j])) / 2;
        }
    }
    und_surrogate surrogate = {
        {.count = count, .noise_variances = noise_variances, .variances = variances},
        mixture->count,
        centers,
        log_weights};
    if (fit->direction)
        surrogate.linear.rows = und_copy(arena, fit->direction, fit->data->dim, sizeof(double));
    else
        surrogate.linear.indices = und_copy(arena, fit->indices, count, sizeof(size_t));
    return und_copy(arena, &surrogate, 1, sizeof surrogate);
}

const und_surrogate *und_surrogate_fit(const und_guidance_context *self, const und_setup *setup)
{
    surrogate_fit fit = {.context = self, .data = setup->data, .scratch = und_arena_new()};
    fit.samples =
        und_take(fit.scratch, (size_t)UND_MAX_CUBATURE_DIM * SAMPLE_COUNT, sizeof(double));
    const r_properties properties = probe_likelihood(&fit);
    fit.count = properties.active_count;
    if (fit.count == 0 && !properties.is_finite) /* no probe was feasible */
        for (; fit.count < und_smaller(setup->data->dim, UND_MAX_CUBATURE_DIM); fit.count++)
            fit.indices[fit.count] = fit.count;
    const bool has_samples = fit.count > UND_MAX_CUBATURE_DIM
                                 ? !properties.is_finite && sample_by_importance(&fit)
                                 : fit.count > 0 && sample_by_cubature(&fit);
    const und_surrogate *surrogate = nullptr;
    if (has_samples) {
        const fitted_mixture mixture = fit_mixture(&fit);
        surrogate = divide_by_gaussian(&fit, &mixture, setup->arena);
    }
    und_arena_free(fit.scratch);
    return surrogate;
}
