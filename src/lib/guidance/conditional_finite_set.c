/* The posterior of a finite set: each point's weight is multiplied by r. */
#include "lib/guidance/conditional.h"
#include "lib/guidance/linear.h"

#include <math.h>
#include <undiffuse/vector_math.h>

enum { TILE_WIDTH = 64 };

/* A noise-free measurement is given noise of this standard deviation, which exceeds the rounding
 * error of single-precision data. If no point matches, that selects the nearest. */
static constexpr double matching_tolerance = 1e-4;
static constexpr double min_matching_log_evidence = -100;

typedef struct finite_set {
    const und_data *prior;
    und_evidence evidence;
    size_t count;
    bool is_noise_free;
    const double *cumulative_weights; /* [count] for a shared observation, else nullptr */
} finite_set;

/* Fills point[dim], and returns its prior log-weight. */
static double read_point(const finite_set *self, size_t index, double *point)
{
    const und_data *prior = self->prior;
    if (!prior->mixture) {
        prior->read(prior->self, index, nullptr, point);
        return -log((double)self->count);
    }
    und_scale(prior->dim, 1, prior->mixture->means + index * prior->dim, point);
    return log(prior->mixture->weights[index]);
}

/* Fills x[dim][width] and log_weights[width] from the points indices[width]. */
static void gather_points(const finite_set *self, const und_tile *tile, const size_t *indices,
                          double *x, double *log_weights)
{
    double *point = und_take(tile->scratch, tile->dim, sizeof *point);
    for (size_t lane = 0; lane < tile->width; lane++) {
        log_weights[lane] = read_point(self, indices[lane], point);
        for (size_t i = 0; i < tile->dim; i++)
            x[i * tile->width + lane] = point[i];
    }
}

static double *compute_log_r(const finite_set *self, const und_tile *tile, const double *observed,
                             const double *x)
{
    double *log_r = und_scratch(tile, 1);
    self->evidence.weigh(self->evidence.self, tile, observed,
                         self->is_noise_free ? matching_tolerance : 0, x, log_r,
                         und_scratch(tile, tile->dim));
    return log_r;
}

/* The Gumbel-max rule selects by weight in one pass over the points. */
UND_VECTORISED static void select_points(const finite_set *self, const und_tile *tile,
                                         const double *observed, size_t *indices)
{
    double *point = und_take(tile->scratch, tile->dim, sizeof *point);
    double *max_keys = und_scratch(tile, 1);
    double *u = und_scratch(tile, 1);
    und_noise noise = tile->noise;
    und_fill(tile->width, -INFINITY, max_keys);
    const und_mark mark = und_arena_mark(tile->scratch);
    for (size_t index = 0; index < self->count; index++) {
        const double log_weight = read_point(self, index, point);
        const double *log_r =
            compute_log_r(self, tile, observed, und_broadcast_rows(tile, tile->dim, point));
        noise.step = (uint32_t)index;
        und_uniforms(&noise, UND_DRAW_DATA, 1, tile->width, u);
#pragma omp simd
        for (size_t lane = 0; lane < tile->width; lane++) {
            const double key = log_weight + log_r[lane] - und_log(-und_log(u[lane]));
            indices[lane] = key > max_keys[lane] ? index : indices[lane];
            max_keys[lane] = key > max_keys[lane] ? key : max_keys[lane];
        }
        und_arena_rewind(tile->scratch, mark);
    }
}

static void draw_point(const void *fields, const und_tile *tile, const double *observed, double *x)
{
    const finite_set *self = fields;
    size_t *indices = und_alloc(tile->scratch, tile->width, sizeof *indices);
    if (self->cumulative_weights) {
        double *u = und_scratch(tile, 1);
        und_uniforms(&tile->noise, UND_DRAW_DATA, 1, tile->width, u);
        for (size_t lane = 0; lane < tile->width; lane++)
            indices[lane] =
                und_find_cumulative_index(self->count, self->cumulative_weights, u[lane]);
    } else {
        select_points(self, tile, observed, indices);
    }
    gather_points(self, tile, indices, x, und_scratch(tile, 1));
    if (self->is_noise_free)
        und_linear_replace_projection(self->evidence.linear, tile, observed, x);
}

static double *compute_log_weights(const finite_set *self, const und_conditioning_problem *problem)
{
    double *log_weights = und_take(problem->arena, self->count + TILE_WIDTH, sizeof *log_weights);
    und_arena *scratch = und_arena_new();
    const und_tile tile = und_tile_new(scratch, self->prior->dim, TILE_WIDTH, (und_noise_key){{}});
    const double *observed = und_broadcast_rows(&tile, self->evidence.rows, problem->observation);
    double *x = und_scratch(&tile, tile.dim);
    const und_mark mark = und_arena_mark(scratch);
    for (size_t first = 0; first < self->count; first += TILE_WIDTH) {
        size_t indices[TILE_WIDTH];
        for (size_t lane = 0; lane < TILE_WIDTH; lane++)
            indices[lane] = und_smaller(first + lane, self->count - 1);
        gather_points(self, &tile, indices, x, log_weights + first);
        und_combine2(TILE_WIDTH, 1, log_weights + first, 1, compute_log_r(self, &tile, observed, x),
                     log_weights + first);
        und_arena_rewind(scratch, mark);
    }
    und_arena_free(scratch);
    return log_weights;
}

/* West's weighted update of the mean and variance. */
static void compute_moments(const finite_set *self, const double *weights, und_arena *arena,
                            und_conditional *conditional)
{
    const size_t dim = self->prior->dim;
    double *mean = und_alloc(arena, dim, sizeof *mean);
    double *variance = und_alloc(arena, dim, sizeof *variance);
    double *point = und_take(arena, dim, sizeof *point);
    for (size_t index = 0; index < self->count; index++) {
        if (weights[index] == 0)
            continue;
        read_point(self, index, point);
        const double fraction = weights[index] / self->cumulative_weights[index];
        for (size_t i = 0; i < dim; i++) {
            const double offset = point[i] - mean[i];
            mean[i] += fraction * offset;
            variance[i] += weights[index] * (1 - fraction) * offset * offset;
        }
    }
    conditional->mean = mean;
    conditional->variance = variance;
}

und_conditioning_status und_condition_finite_set(const und_conditioning_problem *problem,
                                                 und_conditional *conditional)
{
    const und_mixture *mixture = problem->prior->mixture;
    const und_linear_measurement *linear = problem->evidence->linear;
    finite_set *self = und_alloc(problem->arena, 1, sizeof *self);
    *self = (finite_set){.prior = problem->prior,
                         .evidence = *problem->evidence,
                         .count = mixture ? mixture->count : problem->prior->count,
                         .is_noise_free = linear && und_linear_is_noise_free(linear)};
    *conditional = (und_conditional){.self = self, .draw = draw_point};
    if (!problem->observation)
        return UND_CONDITIONED;

    double *weights = compute_log_weights(self, problem);
    conditional->log_evidence = und_normalize_log_weights(self->count, weights);
    if (isinf(conditional->log_evidence))
        return conditional->log_evidence < 0 ? UND_ZERO_EVIDENCE : UND_INFINITE_EVIDENCE;
    self->cumulative_weights = und_accumulate_weights(self->count, weights, problem->arena);
    /* The evidence of a noise-free measurement is a probability, which has no units. */
    if (!self->is_noise_free)
        conditional->log_evidence +=
            self->evidence.log_offset + (linear ? und_linear_compute_log_normalizer(linear, 0) : 0);
    else if (conditional->log_evidence < min_matching_log_evidence)
        return UND_CONDITIONED;

    compute_moments(self, weights, problem->arena, conditional);
    if (mixture) {
        und_mixture *posterior = und_copy(problem->arena, mixture, 1, sizeof *posterior);
        posterior->weights = weights;
        conditional->mixture = posterior;
    }
    return UND_CONDITIONED;
}
