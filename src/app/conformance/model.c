/* Checks that a model's score, log-density, divergence and pullback are consistent derivatives of
 * one another. */
#include "app/conformance/determinism.h"
#include "app/conformance/finite_differences.h"
#include "app/conformance/fixture.h"
#include "app/conformance/network.h"
#include "lib/numerics/moments.h"

#include <math.h>
#include <undiffuse/categorical.h>
#include <undiffuse/layer.h>

enum { TIME_COUNT = 3, MAX_DIVERGENCE_DIM = 64, STEIN_VALUE_COUNT = 1 << 14 };

static constexpr double max_z_score = 5;
/* Both weights are nonzero, to detect a model that ignores either. */
static const und_blend mixed_weights = {.clean = 0.7, .score = -0.4};

typedef struct model_query {
    const und_model *model;
    und_instant at;
    und_blend blend;
} model_query;

static double *evaluate_model(const model_query *request, und_tile *tile, und_query query)
{
    if (!query.out)
        query.out = und_scratch(tile, tile->dim);
    und_model_blend(request->model, tile, &request->at, request->blend, query);
    return query.out;
}

static void evaluate_output(const void *self, und_tile *tile, const double *x, double *out)
{
    evaluate_model(self, tile, (und_query){.x = x, .out = out});
}

static void evaluate_log_density(const void *self, und_tile *tile, const double *x, double *out)
{
    evaluate_model(self, tile, (und_query){.x = x, .log_density = out});
}

static double *draw_normals(const und_tile *tile, unsigned draw_offset)
{
    double *z = und_scratch(tile, tile->dim);
    und_normals(&tile->noise, UND_DRAW_STAGE + draw_offset, tile->dim, tile->width, z);
    return z;
}

/* Samples the data and noises it to the tile's times. Binary data on a binomial chain is not
 * noised. */
static double *draw_noised_data(const und_fixture *fixture, und_tile *tile)
{
    double *x = und_scratch(tile, tile->dim);
    const double *z = draw_normals(tile, 0);
    und_data_draw(&fixture->data, tile, x);
    for (size_t lane = 0; lane < tile->width; lane++)
        tile->label[lane] = UND_NO_LABEL;
    if (und_has_gaussian_marginals(&fixture->process))
        und_process_sample_marginal(&fixture->process, tile, x, z, x);
    return x;
}

static und_vector_function make_vector_function(const und_fixture *fixture,
                                                const model_query *request)
{
    double scale = request->at.sigma > 0 ? request->at.sigma : fixture->data.largest_scale;
    return (und_vector_function){.evaluate = evaluate_output,
                                 .self = request,
                                 .row_count = fixture->data.dim,
                                 .scale = scale};
}

/* Each of the following returns a relative error at the tile's shared time. */

static double compute_score_error(const und_fixture *fixture, model_query request, und_tile *tile,
                                  const double *x)
{
    request.blend = und_blend_of(UND_SCORE, &request.at);
    und_vector_function log_density = make_vector_function(fixture, &request);
    log_density.evaluate = evaluate_log_density;
    log_density.row_count = 1;
    const double *direction = draw_normals(tile, 1);
    const double *score = evaluate_model(&request, tile, (und_query){.x = x});
    return und_compute_relative_error(
        tile->width, und_compute_lane_dot_products(tile, score, direction),
        und_compute_directional_derivative(&log_density, tile, x, direction), tile->scratch);
}

static double compute_divergence_error(const und_fixture *fixture, model_query request,
                                       und_tile *tile, const double *x)
{
    double *divergence = und_scratch(tile, 1);
    evaluate_model(&request, tile, (und_query){.x = x, .divergence = divergence});
    und_vector_function function = make_vector_function(fixture, &request);
    return und_compute_relative_error(tile->width, divergence,
                                      und_compute_numerical_divergence(&function, tile, x),
                                      tile->scratch);
}

static double compute_pullback_error(const und_fixture *fixture, model_query request,
                                     und_tile *tile, const double *x)
{
    enum { PROBE_COUNT = 2 }; /* detects a model that handles only the first probe */
    size_t size = tile->dim * tile->width;
    double *cotangent = und_scratch(tile, PROBE_COUNT * tile->dim);
    double *pullback = und_alloc(tile->scratch, PROBE_COUNT * size, sizeof *pullback);
    und_normals(&tile->noise, UND_DRAW_PROBE, PROBE_COUNT * tile->dim, tile->width, cotangent);
    evaluate_model(
        &request, tile,
        (und_query){.x = x, .probes = PROBE_COUNT, .cotangent = cotangent, .pullback = pullback});

    und_vector_function function = make_vector_function(fixture, &request);
    const double *direction = draw_normals(tile, 1);
    const double *derivative = und_compute_directional_derivative(&function, tile, x, direction);
    double max_error = 0;
    for (size_t offset = 0; offset < PROBE_COUNT * size; offset += size)
        max_error =
            fmax(max_error,
                 und_compute_relative_error(
                     tile->width, und_compute_lane_dot_products(tile, pullback + offset, direction),
                     und_compute_lane_dot_products(tile, cotangent + offset, derivative),
                     tile->scratch));
    return max_error;
}

/* x = alpha D - sigma^2 s, which is Tweedie's formula. */
static double compute_tweedie_error(const und_fixture *, model_query request, und_tile *tile,
                                    const double *x)
{
    request.blend =
        (und_blend){.clean = request.at.alpha, .score = -request.at.sigma * request.at.sigma};
    return und_compute_relative_error(tile->dim * tile->width,
                                      evaluate_model(&request, tile, (und_query){.x = x}), x,
                                      tile->scratch);
}

/* Changes one lane's time; the other lanes' outputs must not change. */
static double compute_per_lane_time_error(const und_fixture *fixture, model_query request,
                                          und_tile *tile, const double *x)
{
    const double *shared_time_output = evaluate_model(&request, tile, (und_query){.x = x});
    und_instant *instants = und_take(tile->scratch, tile->width, sizeof *instants);
    for (size_t lane = 0; lane < tile->width; lane++)
        instants[lane] = lane ? request.at : und_fixture_get_instant(fixture, 1.0 / TIME_COUNT);
    und_tile_set_times(tile, instants);

    double *weights = und_scratch(tile, 2), *per_lane_output = und_scratch(tile, tile->dim);
    und_fill(tile->width, request.blend.clean, weights);
    und_fill(tile->width, request.blend.score, weights + tile->width);
    und_model_evaluate(request.model, tile,
                       &(und_query){.x = x,
                                    .clean_weight = weights,
                                    .score_weight = weights + tile->width,
                                    .out = per_lane_output});
    return und_compute_relative_error(tile->dim * tile->width, per_lane_output, shared_time_output,
                                      tile->scratch);
}

static void check_over_times(und_check_context *context, const und_fixture *fixture,
                             const char *description,
                             double (*compute_error)(const und_fixture *, model_query, und_tile *,
                                                     const double *))
{
    double max_error = 0;
    for (size_t i = 0; i < TIME_COUNT; i++) {
        und_arena *arena = und_arena_new();
        model_query request = {&fixture->model,
                               und_fixture_get_instant(fixture, (double)i / (TIME_COUNT - 1)),
                               mixed_weights};
        if (!und_has_gaussian_marginals(&fixture->process)) /* where only the score is defined */
            request.blend = und_blend_of(UND_SCORE, &request.at);
        und_tile tile = und_fixture_create_tile(fixture, arena);
        und_tile_set_time(&tile, &request.at);
        max_error = fmax(max_error,
                         compute_error(fixture, request, &tile, draw_noised_data(fixture, &tile)));
        und_arena_free(arena);
    }
    und_check_record_relative_error(context, description, max_error);
}

/* Stein's identity: under the true p_t, the mean of (x - c) . s is -dim for any c. */
static void check_stein_identity(und_check_context *context, const und_fixture *fixture)
{
    model_query request = {&fixture->model, und_fixture_get_instant(fixture, 0), {.score = 1}};
    und_tile tile = und_fixture_create_tile(fixture, context->setup.arena);
    und_moments products = {};
    for (; tile.noise.particle * tile.dim < STEIN_VALUE_COUNT; tile.noise.particle += tile.width) {
        und_mark mark = und_arena_mark(tile.scratch);
        und_tile_set_time(&tile, &request.at);
        double *x = draw_noised_data(fixture, &tile);
        const double *score = evaluate_model(&request, &tile, (und_query){.x = x});
        for (size_t i = 0; i < tile.dim * tile.width; i++)
            x[i] -= fixture->data.largest_scale; /* off center, to detect a shifted score */
        und_moments_add(&products, und_compute_lane_dot_products(&tile, x, score), tile.width);
        und_arena_rewind(tile.scratch, mark);
    }
    und_estimate mean = und_moments_get_mean(&products);
    double z_score = fabs(mean.value + (double)tile.dim) / mean.se;
    und_check_record_result(
        context, z_score <= max_z_score,
        "the score obeys Stein's identity on the data (%.1f standard errors off)", z_score);
}

static bool has_score(const und_fixture *fixture)
{
    return fixture->model.evaluate && und_has_real_state(&fixture->process);
}

static void check_score(und_check_context *context, const und_fixture *fixture)
{
    const und_model *model = &fixture->model;
    bool is_gaussian = und_has_gaussian_marginals(&fixture->process);
    check_over_times(context, fixture, "the output is finite, and the same with per-lane times",
                     compute_per_lane_time_error);
    if (model->predicts == UND_BLEND && is_gaussian)
        check_over_times(context, fixture, "the denoiser and the score obey Tweedie's formula",
                         compute_tweedie_error);
    if (model->has_log_density)
        check_over_times(context, fixture, "the score is the gradient of the log-density",
                         compute_score_error);
    if (model->has_divergence && fixture->data.dim <= MAX_DIVERGENCE_DIM)
        check_over_times(context, fixture, "the divergence matches finite differences",
                         compute_divergence_error);
    if (model->has_pullback)
        check_over_times(context, fixture, "the pullback matches finite differences",
                         compute_pullback_error);
    if (model->is_exact && is_gaussian && !fixture->data.count)
        check_stein_identity(context, fixture);
}

/* Output rows: the weighted sum of denoiser and score, the kernel's mean, and its variance; or
 * the posterior probabilities of symbols 0 and 1. Each lane has a different time. */
static void compute_model_outputs(const void *self, und_tile *tile, double *out)
{
    const und_fixture *fixture = self;
    const und_model *model = &fixture->model;
    size_t size = tile->dim * tile->width;
    double *weights = und_scratch(tile, 1);
    und_fixture_randomize_times(fixture, tile);
    const double *x = draw_noised_data(fixture, tile);
    und_fill(tile->width, 1, weights);
    if (has_score(fixture))
        und_model_evaluate(
            model, tile,
            &(und_query){.x = x, .clean_weight = weights, .score_weight = weights, .out = out});
    if (model->kernel)
        model->kernel(model->self, tile, x, out + size,
                      und_is_binomial_chain(&fixture->process) ? nullptr : out + 2 * size);
    if (!und_is_jump_process(&fixture->process))
        return;
    const size_t symbol_count = und_process_get_symbol_count(&fixture->process);
    float *mu = und_float_scratch(tile, tile->dim * symbol_count);
    model->predict_symbols(model->self, tile, &(und_symbol_query){.x = x, .probabilities = mu});
    for (size_t site = 0; site < tile->dim; site++)
        for (size_t i = 0; i < 2 * tile->width; i++)
            out[2 * site * tile->width + i] = mu[site * symbol_count * tile->width + i];
}

static void check_kernel(und_check_context *context, const und_fixture *fixture)
{
    und_tile tile = und_fixture_create_tile(fixture, context->setup.arena);
    size_t size = tile.dim * tile.width;
    double *out = und_alloc(tile.scratch, 3 * size, sizeof *out);
    compute_model_outputs(fixture, &tile, out);
    const double *mean = out + size, *variance = mean + size;
    bool is_valid = true, is_binary = und_is_binomial_chain(&fixture->process);
    for (size_t i = 0; i < size; i++)
        is_valid &= is_binary ? mean[i] >= 0 && mean[i] <= 1
                              : isfinite(mean[i] + variance[i]) && variance[i] >= 0;
    und_check_record_result(context, is_valid, "the reverse kernel's %s",
                            is_binary ? "probabilities lie in [0, 1]"
                                      : "variances are finite and never negative");
}

static void check_model(und_check_context *context, und_fixture *fixture,
                        und_fixture *threaded_fixture)
{
    if (fixture->model.network) {
        und_network_perturb_weights(fixture->model.network);
        und_network_perturb_weights(threaded_fixture->model.network);
        und_check_gradients(context, fixture);
    }
    if (has_score(fixture))
        check_score(context, fixture);
    if (fixture->model.kernel)
        check_kernel(context, fixture);
    und_check_determinism(context, &(und_determinism_case){.compute_outputs = compute_model_outputs,
                                                           .self = fixture,
                                                           .threaded_self = threaded_fixture,
                                                           .dim = fixture->data.dim,
                                                           .row_count = 3 * fixture->data.dim,
                                                           .width = fixture->model.width});
}

bool und_check_model(und_check_context *context)
{
    return und_check_fixtures(context, UND_MODEL, check_model);
}
