/* The reference is the posterior that the guide reports or, for a guide that describes a likelihood
 * r, samples of the data weighted by r. */
#include "app/conformance/guide_posterior.h"
#include "app/sampler/plan.h"
#include "app/sampler/stepping.h"

#include "lib/guidance/guidance.h"

#include <math.h>

enum { PARTICLE_COUNT = 4096, STEP_COUNT = 64, MAX_DIM = 16 };
enum { PROPOSAL_COUNT = 128, MIN_EFFECTIVE_SIZE = 16 }; /* of importance sampling, per particle */

static constexpr double max_standard_errors = 5;
/* The allowed biases, in units of the data's standard deviation or variance. SMC's is inversely
 * proportional to the number of candidates. */
static constexpr double discretization_bias = 0.03;
static constexpr double single_candidate_bias = 0.5;

typedef struct reference_moments {
    double mean[MAX_DIM], variance[MAX_DIM];
} reference_moments;

bool und_run_guided_tile(const und_sampler *sampler, und_tile *tile, double *out, und_error *error)
{
    double *state = und_alloc(tile->scratch, sampler->state_rows * tile->width, sizeof *state);
    und_sampler_begin(sampler, tile, state);
    bool ok = true;
    for (size_t index = 0; ok && index < sampler->grid.step_count; index++)
        ok = und_sampler_step(sampler, tile, state, index, error);
    und_scale(tile->dim * tile->width, ok ? 1 : NAN, state, out);
    return ok;
}

/* Each lane may have its own observation, so it has its own normalized weights. Returns false if r
 * is too narrow for PROPOSAL_COUNT samples. */
static bool estimate_by_importance_sampling(const und_evidence *evidence,
                                            const und_fixture *fixture, reference_moments *moments)
{
    const size_t dim = fixture->data.dim, width = PARTICLE_COUNT;
    und_arena *arena = fixture->setup.arena;
    und_tile tile = und_tile_new(arena, dim, width, und_noise_key_for(0, "conformance"));
    und_tile proposal_tile = und_tile_new(arena, dim, width, tile.noise.key);
    double *observed = und_scratch(&tile, evidence->rows), *log_r = und_scratch(&tile, 1);
    double *x = und_scratch(&tile, dim), *gradient = und_scratch(&tile, dim);
    struct {
        double weight, squared_weight, x[MAX_DIM], squared_x[MAX_DIM];
    } *sums = und_alloc(arena, width, sizeof *sums);
    if (evidence->observe)
        evidence->observe(evidence->self, &tile, observed);
    const und_mark mark = und_arena_mark(arena);
    for (size_t proposal = 0; proposal < PROPOSAL_COUNT; proposal++) {
        proposal_tile.noise.key = und_noise_key_fork(tile.noise.key, "proposal", proposal);
        und_data_draw(&fixture->data, &proposal_tile, x);
        evidence->weigh(evidence->self, &tile, observed, 0, x, log_r, gradient);
        for (size_t lane = 0; lane < width; lane++) {
            const double weight = exp(log_r[lane]);
            sums[lane].weight += weight;
            sums[lane].squared_weight += weight * weight;
            for (size_t i = 0; i < dim; i++) {
                sums[lane].x[i] += weight * x[i * width + lane];
                sums[lane].squared_x[i] += weight * x[i * width + lane] * x[i * width + lane];
            }
        }
        und_arena_rewind(arena, mark);
    }
    double effective_size = 0;
    for (size_t lane = 0; lane < width; lane++) {
        effective_size += pow(sums[lane].weight, 2) / sums[lane].squared_weight / width;
        for (size_t i = 0; i < dim; i++) {
            moments->mean[i] += sums[lane].x[i] / sums[lane].weight / width;
            moments->variance[i] += sums[lane].squared_x[i] / sums[lane].weight / width;
        }
    }
    for (size_t i = 0; i < dim; i++)
        moments->variance[i] -= moments->mean[i] * moments->mean[i];
    return effective_size >= MIN_EFFECTIVE_SIZE;
}

static bool find_reference_moments(const und_fixture *fixture, reference_moments *moments)
{
    const und_guide *guide = &fixture->sampler.guide;
    const und_guidance_context *guidance = und_guide_get_guidance_context(guide);
    if (guidance && guidance->guidance.method != UND_POSTERIOR)
        return false;
    if (!guide->posterior)
        return guidance && estimate_by_importance_sampling(&guidance->evidence, fixture, moments);
    und_scale(fixture->data.dim, 1, guide->posterior->mean, moments->mean);
    und_scale(fixture->data.dim, 1, guide->posterior->variance, moments->variance);
    return true;
}

/* Fills samples[dim][PARTICLE_COUNT]. */
static bool draw_guided_samples(const und_check_context *context, const und_fixture *fixture,
                                double *samples, und_error *error)
{
    und_setup setup = fixture->setup;
    setup.stochasticity = NAN;
    setup.error = error;
    und_sampler_settings settings = und_sampler_get_default_settings();
    settings.guide = context->spec;
    settings.steps = STEP_COUNT;
    und_sampler sampler = {};
    if (!und_sampler_plan(&sampler, &settings, &(und_sampler_request){.supports_guide = true},
                          &setup))
        return false;
    und_tile tile = und_fixture_create_tile(fixture, setup.arena);
    double *x = und_scratch(&tile, tile.dim);
    const und_mark mark = und_arena_mark(tile.scratch);
    for (size_t first = 0; first < PARTICLE_COUNT; first += tile.width) {
        tile.noise.particle = first;
        if (!und_run_guided_tile(&sampler, &tile, x, error))
            return false;
        for (size_t i = 0; i < tile.dim; i++)
            for (size_t lane = 0; lane < tile.width && first + lane < PARTICLE_COUNT; lane++)
                samples[i * PARTICLE_COUNT + first + lane] = x[i * tile.width + lane];
        und_arena_rewind(tile.scratch, mark);
    }
    return true;
}

/* Checks the mean (order 1) or the variance (order 2), and reports the worst coordinate. */
static void check_moment(und_check_context *context, const und_fixture *fixture,
                         const double *samples, const reference_moments *reference, int order)
{
    const size_t candidates = fixture->sampler.guide.candidates;
    const double bias = discretization_bias + (candidates ? single_candidate_bias / candidates : 0);
    struct {
        size_t index;
        double ratio, value, expected, tolerance;
    } worst = {.ratio = -1};
    for (size_t i = 0; i < fixture->data.dim; i++) {
        double mean = 0, mean_square = 0;
        for (size_t k = 0; k < PARTICLE_COUNT; k++) {
            const double x = samples[i * PARTICLE_COUNT + k];
            const double term = order == 1 ? x : pow(x - reference->mean[i], 2);
            mean += term / PARTICLE_COUNT;
            mean_square += term * term / PARTICLE_COUNT;
        }
        const double expected = order == 1 ? reference->mean[i] : reference->variance[i];
        const double standard_error = sqrt(fmax(mean_square - mean * mean, 0) / PARTICLE_COUNT);
        const double tolerance = max_standard_errors * standard_error +
                                 bias * pow(sqrt(fixture->data.variance[i]), order);
        const double ratio = fabs(mean - expected) / tolerance;
        if (!(ratio <= worst.ratio) && !isnan(worst.ratio))
            worst = (typeof(worst)){i, ratio, mean, expected, tolerance};
    }
    und_check_record_result(
        context, worst.ratio <= 1,
        "the samples have the posterior's %s (x%zu: %.3f, expected %.3f +- %.3f)",
        order == 1 ? "mean" : "variance", worst.index + 1, worst.value, worst.expected,
        worst.tolerance);
}

void und_check_guide_posterior(und_check_context *context, const und_fixture *fixture)
{
    /* Otherwise the sampler has errors of its own: a short chain's kernels are not exact. */
    const bool is_sampler_exact = und_is_linear_sde(&fixture->process) &&
                                  !fixture->data.population && fixture->data.smallest_scale > 0;
    reference_moments reference = {};
    if (!is_sampler_exact || fixture->data.dim > MAX_DIM ||
        !find_reference_moments(fixture, &reference))
        return;
    double *samples =
        und_take(fixture->setup.arena, fixture->data.dim * PARTICLE_COUNT, sizeof *samples);
    und_error error = {};
    if (!draw_guided_samples(context, fixture, samples, &error)) {
        und_check_record_result(context, false, "a run of %d steps succeeds: %s", STEP_COUNT,
                                error.message);
        return;
    }
    check_moment(context, fixture, samples, &reference, 1);
    check_moment(context, fixture, samples, &reference, 2);
}
