/* `compare`: tests five hypotheses of equality between two simulations, from the weakest to the
 * strongest. Both are rerun, because the tests need far more data than was recorded. */
#include "app/stages/compare/paired_run.h"
#include "app/stages/compare/test_functions.h"
#include "app/stages/simulate/simulate.h"

#include <math.h>
#include <string.h>

enum {
    ENDPOINT,
    MARGINALS,
    TRANSITION_KERNELS,
    JOINT_DISTRIBUTIONS,
    PATH_DISTRIBUTION,
    CLAIM_COUNT
};
enum { PILOT_PARTICLE_COUNT = 512, MIN_PARTICLES = 100 };
static const char *const claim_names[CLAIM_COUNT] = {"endpoint", "marginals", "transition_kernels",
                                                     "joint_laws", "path_law"};
static constexpr double family_wise_level = 0.001;

typedef struct comparison {
    const char *names[UND_SIDE_COUNT];
    size_t particle_count;
    und_paired_run pair;
    und_ensemble pilot, ensemble;
    und_output *statistic, *p_value, *distinguished;
    und_estimate_outputs distance, path_kl;
} comparison;

/* A claim that implies another is also tested with that claim's statistics. */
static bool is_relevant_to_claim(size_t claim, und_path_statistic kind, bool is_last_segment)
{
    bool is_marginal = kind == UND_STATISTIC_START || kind == UND_STATISTIC_END;
    bool is_joint = is_marginal || kind == UND_STATISTIC_INCREMENT || kind == UND_STATISTIC_SUM;
    switch (claim) {
    case ENDPOINT:
        return kind == UND_STATISTIC_END && is_last_segment;
    case MARGINALS:
        return is_marginal;
    case TRANSITION_KERNELS:
        return !is_joint && kind != UND_STATISTIC_QUADRATIC_VARIATION;
    case JOINT_DISTRIBUTIONS:
        return kind != UND_STATISTIC_QUADRATIC_VARIATION;
    default:
        return true;
    }
}

static bool plan_side(comparison *self, und_stage *stage, size_t side)
{
    const char *key = side ? "b" : "a";
    und_stage *earlier = und_alloc(stage->setup.arena, 1, sizeof *earlier);
    if (!stage->plan_earlier_stage(stage, self->names[side], earlier))
        return false;
    if (earlier->type != &und_simulate_stage)
        return und_refuse(&stage->setup, key,
                          "%s = %s is a %s stage; it must name a simulate stage", key,
                          earlier->name, earlier->type->name);
    self->pair.samplers[side] = und_simulation_get_sampler(earlier);
    self->pair.keys[side] = earlier->key;
    if (self->pair.samplers[side]->stop)
        return und_refuse(
            &stage->setup, key,
            "%s = %s has `stop`, but the tests need whole paths; compare stages without it", key,
            earlier->name);
    return !self->pair.samplers[side]->guide.model ||
           und_refuse(&stage->setup, key,
                      "%s = %s is guided, so its particles may be dependent, but the tests assume "
                      "independent particles",
                      key, earlier->name);
}

static bool check_comparable(const comparison *self, const und_setup *setup)
{
    const und_sampler *a = self->pair.samplers[0];
    const und_sampler *b = self->pair.samplers[1];
    size_t first_index;
    size_t last_index;
    if (a->dynamics.data->dim != b->dynamics.data->dim)
        return und_refuse(setup, "b", "a = %s has %zu dimensions, but b = %s has %zu",
                          self->names[0], a->dynamics.data->dim, self->names[1],
                          b->dynamics.data->dim);
    if (!und_time_grid_find_time(&b->grid, a->grid.instants[0].t, &first_index) ||
        first_index != 0 ||
        !und_time_grid_find_time(&b->grid, a->grid.instants[a->grid.step_count].t, &last_index) ||
        last_index != b->grid.step_count)
        return und_refuse(setup, "b",
                          "a = %s runs from t = %g to %g, but b = %s from %g to %g; give them the "
                          "same direction, t_start and t_end",
                          self->names[0], a->grid.instants[0].t,
                          a->grid.instants[a->grid.step_count].t, self->names[1],
                          b->grid.instants[0].t, b->grid.instants[b->grid.step_count].t);
    if (a->width && b->width && a->width != b->width)
        return und_refuse(setup, "b",
                          "the models of a = %s and b = %s require different tile widths, %zu and "
                          "%zu, so they cannot run together",
                          self->names[0], self->names[1], a->width, b->width);
    return self->particle_count >= MIN_PARTICLES ||
           und_refuse(
               setup, "particles",
               "particles = %zu, but the tests need at least %d; set `particles` in this stage",
               self->particle_count, MIN_PARTICLES);
}

static bool has_same_diffusion(const und_sampler *a, const und_sampler *b)
{
    const double rounding_tolerance = 1e-12;
    if (a->dynamics.stochasticity == 0 || a->integrator.own_noise || b->integrator.own_noise ||
        und_is_chain(a->dynamics.process) || und_is_chain(b->dynamics.process) ||
        und_has_diffusion_matrix(a->dynamics.process) ||
        und_has_diffusion_matrix(b->dynamics.process) ||
        a->dynamics.data->scale != b->dynamics.data->scale)
        return false;
    for (const und_instant *at = a->grid.instants; at <= a->grid.instants + a->grid.step_count;
         at++) {
        double variance_a = pow(a->dynamics.stochasticity, 2) * at->g_squared;
        double variance_b = pow(b->dynamics.stochasticity, 2) *
                            und_process_at(b->dynamics.process, at->t).g_squared;
        if (variance_a != variance_b &&
            !(fabs(variance_a - variance_b) <= rounding_tolerance * fmin(variance_a, variance_b)))
            return false;
    }
    return true;
}

static void resolve_noise_keys(und_paired_run *pair)
{
    const und_sampler *a = pair->samplers[0];
    const und_sampler *b = pair->samplers[1];
    if (memcmp(pair->keys[0].words, pair->keys[1].words, sizeof pair->keys[0].words) != 0)
        return;
    /* Noise is drawn per step, so on different grids two SDEs share only their initial states. */
    bool has_same_grid = pair->shared_time_count == a->grid.step_count + 1 &&
                         a->grid.step_count == b->grid.step_count;
    pair->shares_noise =
        has_same_grid || a->dynamics.stochasticity == 0 || b->dynamics.stochasticity == 0;
    pair->keys[1] = und_noise_key_fork(pair->keys[1], "independent", 0);
}

static void declare_outputs(comparison *self, und_stage *stage)
{
    const und_paired_run *pair = &self->pair;
    und_outputs *outputs = stage->outputs;
    double *times = und_take(stage->setup.arena, pair->segment_count + 1, sizeof *times);
    for (size_t segment = 0; segment <= pair->segment_count; segment++)
        times[segment] = pair->samplers[0]
                             ->grid.instants[pair->shared_indices[0][pair->segment_bounds[segment]]]
                             .t;
    und_add_axis(outputs, (und_axis){.name = "time",
                                     .units = UND_TIME_UNITS,
                                     .long_name = "forward time of a test",
                                     .length = pair->segment_count + 1,
                                     .values = times});
    und_add_axis(outputs, (und_axis){.name = "claim",
                                     .units = "1",
                                     .long_name = "property tested for equality",
                                     .length = CLAIM_COUNT,
                                     .labels = claim_names});
    self->statistic = und_add_output(
        outputs, (und_output){.name = "statistic",
                              .long_name = "largest difference of means, in standard errors",
                              .axes = {"claim"},
                              .headline = true});
    self->p_value = und_add_output(outputs, (und_output){.name = "p_value",
                                                         .long_name = "family-wise p-value",
                                                         .axes = {"claim"},
                                                         .headline = true});
    self->distinguished = und_add_output(
        outputs, (und_output){.name = "distinguished",
                              .units = UND_FLAG_UNITS,
                              .long_name = "distinguished at a family-wise level of 0.001",
                              .axes = {"claim"},
                              .dtype = UND_INT64,
                              .headline = true});
    if (pair->shares_noise)
        self->distance = und_add_estimate(
            outputs,
            (und_output){.name = "pathwise_distance",
                         .units = UND_DATA_UNITS,
                         .long_name = "mean distance between paths with the same noise",
                         .axes = {"time"},
                         .headline = true},
            false);
    if (pair->has_path_kl)
        self->path_kl = und_add_estimate(
            outputs,
            (und_output){.name = "path_kl",
                         .units = "nats",
                         .long_name =
                             "KL divergence of a's paths from b's, given the same initial states",
                         .headline = true},
            false);
}

static bool plan_comparison(void *instance, und_stage *stage)
{
    comparison *self = instance;
    und_paired_run *pair = &self->pair;
    if (!plan_side(self, stage, 0) || !plan_side(self, stage, 1))
        return false;
    if (self->particle_count == UND_UNSET)
        self->particle_count =
            (size_t)fmin(pair->samplers[0]->particle_count, pair->samplers[1]->particle_count);
    if (!check_comparable(self, &stage->setup))
        return false;

    und_paired_run_plan(pair, stage->setup.arena);
    resolve_noise_keys(pair);
    pair->has_path_kl = has_same_diffusion(pair->samplers[0], pair->samplers[1]);
    self->pilot = und_paired_run_create_ensemble(
        pair, (size_t)fmin(PILOT_PARTICLE_COUNT, self->particle_count), true);
    self->ensemble = und_paired_run_create_ensemble(pair, self->particle_count, false);
    declare_outputs(self, stage);
    und_stage_add_ensemble_cost(stage, &self->ensemble);
    stage->synopsis =
        und_format(stage->setup.arena, "%s against %s at %zu times; particles %zu", self->names[0],
                   self->names[1], pair->segment_count + 1, self->particle_count);
    return true;
}

static bool write_test_results(const comparison *self, und_error *error)
{
    const und_paired_run *pair = &self->pair;
    const und_moments *test_moments = self->ensemble.totals.moments + pair->first_test_moment;
    double max_z_scores[CLAIM_COUNT] = {};
    size_t statistic_counts[CLAIM_COUNT] = {};
    for (size_t statistic_index = 0; statistic_index < und_paired_run_count_statistics(pair);
         statistic_index++) {
        const und_moments *sums =
            test_moments + statistic_index * UND_SIDE_COUNT * UND_TEST_FUNCTION_COUNT;
        const double z_score =
            und_test_functions_compute_max_z_score(sums, sums + UND_TEST_FUNCTION_COUNT);
        const size_t row = statistic_index / pair->direction_count;
        for (size_t claim = 0; claim < CLAIM_COUNT; claim++)
            if (is_relevant_to_claim(claim, row % UND_STATISTIC_KIND_COUNT,
                                     row / UND_STATISTIC_KIND_COUNT + 1 == pair->segment_count)) {
                max_z_scores[claim] = fmax(max_z_scores[claim], z_score);
                statistic_counts[claim]++;
            }
    }
    double p_values[CLAIM_COUNT];
    double distinguished[CLAIM_COUNT];
    for (size_t claim = 0; claim < CLAIM_COUNT; claim++)
        p_values[claim] = und_test_functions_compute_p_value(
            max_z_scores[claim], CLAIM_COUNT * statistic_counts[claim], self->particle_count);
    for (size_t claim = 0; claim < CLAIM_COUNT; claim++) {
        /* Rejecting a weaker claim also rejects the claims that imply it. */
        for (size_t weaker_claim = 0; claim != TRANSITION_KERNELS && weaker_claim < claim;
             weaker_claim++)
            p_values[claim] = fmin(p_values[claim], p_values[weaker_claim]);
        distinguished[claim] = p_values[claim] < family_wise_level;
    }
    return und_output_write(self->statistic, max_z_scores, error) &&
           und_output_write(self->p_value, p_values, error) &&
           und_output_write(self->distinguished, distinguished, error);
}

static bool run_comparison(void *instance, und_stage *stage)
{
    comparison *self = instance;
    und_paired_run *pair = &self->pair;
    const und_setup *setup = &stage->setup;
    if (!und_ensemble_run(&self->pilot, stage->execution_context, setup->arena, setup->error))
        return false;
    pair->pilot_moments = self->pilot.totals.moments;
    if (!und_ensemble_run(&self->ensemble, stage->execution_context, setup->arena, setup->error))
        return false;
    const und_moments *totals = self->ensemble.totals.moments;
    return write_test_results(self, setup->error) &&
           (!pair->shares_noise ||
            und_stage_write_moments(stage, self->distance, und_moments_get_mean,
                                    totals + pair->first_distance_moment, nullptr)) &&
           (!pair->has_path_kl ||
            und_stage_write_moments(stage, self->path_kl, und_moments_get_mean,
                                    totals + pair->path_kl_moment, nullptr));
}

static const und_param compare_params[] = {
    {.key = "a",
     .type = UND_STAGE_REFERENCE,
     .offset = offsetof(comparison, names[0]),
     .required = true,
     .help = "an earlier simulate stage"},
    {.key = "b",
     .type = UND_STAGE_REFERENCE,
     .offset = offsetof(comparison, names[1]),
     .required = true,
     .help = "a second simulate stage with the same start and end times"},
    {.key = "particles",
     .type = UND_COUNT,
     .offset = offsetof(comparison, particle_count),
     .bounds = UND_POSITIVE,
     .max = UND_MAX_PARTICLES,
     .help = "number of paths tested per simulation; by default the smaller particle count"},
    {},
};

const und_stage_type und_compare_stage = {
    .name = "compare",
    .summary = "test whether two simulations share their endpoint, marginals, kernels or paths",
    .params = compare_params,
    .size = sizeof(comparison),
    .support.noise_types = UND_ANY_BROWNIAN_NOISE,
    .plan = plan_comparison,
    .run = run_comparison,
};
