/* The exact model of a mixture whose components are isotropic with equal variance, as point sets
 * and most toy data are. Only the means then differ, so with M their posterior average,
 *
 *     prediction = gain x + mean_coefficient M
 *     Jacobian = gain I + mean_coefficient (alpha / tau) Cov(means),
 *
 * where tau = alpha^2 variance + sigma^2 is a component's noised variance.
 */
#include "lib/mixture/kernels.h"

#include <undiffuse/matrix.h>

/* A block holds about BLOCK_WEIGHT_COUNT weights (components times lanes), so that it fits in the
 * L1 cache. */
enum { BLOCK_WEIGHT_COUNT = 1024, GROUP_SIZE = 4, HALF_LANES = UND_LANES / 2 };

/* Distances are measured from x / alpha. Below this alpha, x carries no information about the
 * data. */
static constexpr double min_alpha = 1e-100;

/* A contiguous range of a tile's lanes. Arrays are [lane_count] unless marked. */
typedef struct lane_block {
    const und_mixture_plan *plan;
    const und_tile *tile;
    const und_query *query;
    size_t dim, count, first_lane, lane_count;
    double *precision, *gain, *mean_coefficient;
    double *distance_scale;           /* base-2 logit = log_prior - distance_scale distance^2 */
    double *max_logit, *total_weight; /* the weights are relative to 2^max_logit */
    double *point, *posterior_mean;   /* [dim][lane_count]: x / alpha, and M */
    double *weights, *temporary;      /* [count][lane_count] */
} lane_block;

UND_INLINE void compute_time_terms(lane_block block, const double *x)
{
    const und_tile tile = *block.tile;
    const und_query query = *block.query;
    const double variance = block.plan->mixture.variances[0];
    double *inverse_alpha = block.total_weight;
#pragma omp simd
    for (size_t lane = 0; lane < block.lane_count; lane++) {
        und_axis_terms axis_terms =
            und_axis_terms_compute(variance, &tile, &query, block.first_lane + lane);
        double alpha = tile.alpha[block.first_lane + lane];
        alpha = alpha > min_alpha ? alpha : min_alpha;
        inverse_alpha[lane] = 1 / alpha;
        block.distance_scale[lane] = UND_LOG2_E / 2 * alpha * alpha * axis_terms.precision;
        block.precision[lane] = axis_terms.precision;
        block.gain[lane] = axis_terms.gain;
        block.mean_coefficient[lane] = axis_terms.mean_coefficient;
    }
    for (size_t i = 0; i < block.dim; i++) {
#pragma omp simd
        for (size_t lane = 0; lane < block.lane_count; lane++)
            block.point[i * block.lane_count + lane] =
                x[i * tile.width + lane] * inverse_alpha[lane];
    }
}

UND_INLINE double compute_square(double x)
{
    return x * x;
}

/* The squared distances from HALF_LANES points to `count` means. */
UND_INLINE void compute_block_distances(size_t dim, size_t lane_count, size_t count,
                                        const double *means, const double *point,
                                        double *squared_distances)
{
    double sums[GROUP_SIZE][HALF_LANES];
#pragma GCC unroll 8
    for (size_t k = 0; k < count; k++) {
#pragma omp simd
        for (size_t lane = 0; lane < HALF_LANES; lane++)
            sums[k][lane] = 0;
    }
    for (size_t i = 0; i + 1 < dim; i++, point += lane_count) {
#pragma GCC unroll 8
        for (size_t k = 0; k < count; k++) {
#pragma omp simd
            for (size_t lane = 0; lane < HALF_LANES; lane++)
                sums[k][lane] += compute_square(point[lane] - means[k * dim + i]);
        }
    }
#pragma GCC unroll 8
    for (size_t k = 0; k < count; k++) {
        const double last_coordinate = means[k * dim + dim - 1];
#pragma omp simd
        for (size_t lane = 0; lane < HALF_LANES; lane++)
            squared_distances[k * lane_count + lane] =
                sums[k][lane] + compute_square(point[lane] - last_coordinate);
    }
}

UND_INLINE size_t compute_group_distances(lane_block block, size_t count, size_t k,
                                          const double *point, double *squared_distances)
{
    const double *means = block.plan->mixture.means;
    for (; k + count <= block.count; k += count)
        for (size_t lane = 0; lane < block.lane_count; lane += HALF_LANES)
            compute_block_distances(block.dim, block.lane_count, count, means + k * block.dim,
                                    point + lane, squared_distances + k * block.lane_count + lane);
    return k;
}

/* squared_distances[count][lane_count], from point[dim][lane_count] to each mean. */
UND_VECTORISED static void compute_squared_distances(const lane_block *block, const double *point,
                                                     double *squared_distances)
{
    size_t next_component =
        compute_group_distances(*block, GROUP_SIZE, 0, point, squared_distances);
    compute_group_distances(*block, 1, next_component, point, squared_distances);
}

/* Converts the squared distances in block.weights to weights, in place. */
UND_INLINE void compute_weights(lane_block block, bool is_conditioned)
{
    und_fill(block.lane_count, -INFINITY, block.max_logit);
    und_fill(block.lane_count, 0, block.total_weight);
    for (size_t k = 0; k < block.count; k++) {
        double *logits = block.weights + k * block.lane_count;
        const double log_prior = UND_LOG2_E * block.plan->log_weights[k];
        const int32_t *label = block.tile->label + block.first_lane;
        const int32_t component_label = block.plan->mixture.labels[k];
#pragma omp simd
        for (size_t lane = 0; lane < block.lane_count; lane++) {
            double logit = log_prior - block.distance_scale[lane] * logits[lane];
            logits[lane] = logit =
                is_conditioned ? und_mask_logit(label[lane], component_label, logit) : logit;
            block.max_logit[lane] = logit > block.max_logit[lane] ? logit : block.max_logit[lane];
        }
    }
    const double min_logit = block.plan->min_logit;
    for (double *weights = block.weights; weights < block.weights + block.count * block.lane_count;
         weights += block.lane_count) {
#pragma omp simd
        for (size_t lane = 0; lane < block.lane_count; lane++) {
            double logit = weights[lane] - block.max_logit[lane];
            weights[lane] = und_fast_exp2(logit > min_logit ? logit : min_logit);
            block.total_weight[lane] += weights[lane];
        }
    }
}

/* out = gain v + factor values, over row_count rows. v and out have the tile's width, and `values`
 * the block's. */
UND_INLINE void write_affine_output(lane_block block, size_t row_count, const double *v,
                                    const double *factor, const double *values, double *out)
{
    const size_t width = block.tile->width;
    for (size_t i = 0; i < row_count; i++) {
#pragma omp simd
        for (size_t lane = 0; lane < block.lane_count; lane++)
            out[i * width + block.first_lane + lane] =
                block.gain[lane] * v[i * width + block.first_lane + lane] +
                factor[lane] * values[i * block.lane_count + lane];
    }
}

UND_VECTORISED static void compute_prediction(const lane_block *self, bool is_conditioned)
{
    const lane_block block = *self;
    compute_time_terms(block, block.query->x + block.first_lane);
    compute_squared_distances(self, block.point, block.weights);
    if (is_conditioned)
        compute_weights(block, true);
    else
        compute_weights(block, false);
    und_matrix_apply(block.dim, block.count, block.plan->mixture.means, true, block.lane_count,
                     block.weights, block.posterior_mean);
    for (size_t i = 0; i < block.dim; i++) {
#pragma omp simd
        for (size_t lane = 0; lane < block.lane_count; lane++)
            block.posterior_mean[i * block.lane_count + lane] /= block.total_weight[lane];
    }
    write_affine_output(block, block.dim, block.query->x, block.mean_coefficient,
                        block.posterior_mean, block.query->out);
}

UND_VECTORISED static void compute_log_density(const lane_block *self)
{
    const lane_block block = *self;
    const double half_dim = (double)block.dim / 2;
    double *out = block.query->log_density + block.first_lane;
#pragma omp simd
    for (size_t lane = 0; lane < block.lane_count; lane++)
        out[lane] = UND_LN2 * block.max_logit[lane] + und_log(block.total_weight[lane]) +
                    half_dim * und_log(block.precision[lane] * (1 / (2 * M_PI)));
}

/* sum[lane_count] = the sum over rows of a[row_count][a_width] times b[row_count][lane_count]. */
UND_INLINE void sum_products(lane_block block, size_t row_count, const double *a, size_t a_width,
                             const double *b, double *sum)
{
    und_fill(block.lane_count, 0, sum);
    for (size_t row = 0; row < row_count; row++) {
#pragma omp simd
        for (size_t lane = 0; lane < block.lane_count; lane++)
            sum[lane] += a[row * a_width + lane] * b[row * block.lane_count + lane];
    }
}

/* Writes to block.point the sum over components of weight (v . (mean - M)) (mean - M). */
UND_INLINE void apply_covariance(lane_block block, const double *v)
{
    const size_t width = block.tile->width;
    const double *means = block.plan->mixture.means;
    double *mean_projection = block.distance_scale;
    double *sum = block.max_logit;
    sum_products(block, block.dim, v + block.first_lane, width, block.posterior_mean,
                 mean_projection);
    for (size_t i = 0; i < block.dim; i++)
        und_scale(block.lane_count, 1, v + i * width + block.first_lane,
                  block.point + i * block.lane_count);
    und_matrix_apply(block.count, block.dim, means, false, block.lane_count, block.point,
                     block.temporary);

    und_fill(block.lane_count, 0, sum);
    for (size_t row = 0; row < block.count * block.lane_count; row += block.lane_count) {
#pragma omp simd
        for (size_t lane = 0; lane < block.lane_count; lane++) {
            block.temporary[row + lane] =
                block.weights[row + lane] * (block.temporary[row + lane] - mean_projection[lane]);
            sum[lane] += block.temporary[row + lane];
        }
    }
    und_matrix_apply(block.dim, block.count, means, true, block.lane_count, block.temporary,
                     block.point);
    for (size_t row = 0; row < block.dim * block.lane_count; row += block.lane_count) {
#pragma omp simd
        for (size_t lane = 0; lane < block.lane_count; lane++)
            block.point[row + lane] -= sum[lane] * block.posterior_mean[row + lane];
    }
}

/* Second moments are centered on M to avoid cancellation, since at low noise they are multiplied by
 * 1 / sigma^4. */
UND_VECTORISED static void compute_derivatives(const lane_block *self)
{
    const lane_block block = *self;
    const und_query query = *block.query;
    const double *alpha = block.tile->alpha + block.first_lane;
    double *factor = block.mean_coefficient;
#pragma omp simd
    for (size_t lane = 0; lane < block.lane_count; lane++)
        factor[lane] *= alpha[lane] * block.precision[lane] / block.total_weight[lane];

    if (query.divergence) {
        const double dim = (double)block.dim;
        double *divergence = query.divergence + block.first_lane;
        compute_squared_distances(self, block.posterior_mean, block.temporary);
        sum_products(block, block.count, block.weights, block.lane_count, block.temporary,
                     divergence);
#pragma omp simd
        for (size_t lane = 0; lane < block.lane_count; lane++)
            divergence[lane] = dim * block.gain[lane] + factor[lane] * divergence[lane];
    }
    for (size_t probe = 0; query.pullback && probe < query.probes; probe++) {
        size_t start = probe * block.dim * block.tile->width;
        apply_covariance(block, query.cotangent + start);
        write_affine_output(block, block.dim, query.cotangent + start, factor, block.point,
                            query.pullback + start);
    }
}

void und_mixture_evaluate_isotropic(const und_mixture_plan *plan, const und_tile *tile,
                                    const und_query *query)
{
    const size_t count = plan->mixture.count;
    const size_t max_lanes = (BLOCK_WEIGHT_COUNT / UND_LANES + count - 1) / count * UND_LANES;
    const bool is_conditioned = und_mixture_is_conditioned(plan, tile);
    const bool needs_derivatives = query->divergence || query->pullback;
    const und_tile block_tile = {.width = und_smaller(max_lanes, tile->width),
                                 .scratch = tile->scratch};
    lane_block block = {
        .plan = plan,
        .tile = tile,
        .query = query,
        .dim = tile->dim,
        .count = count,
        .precision = und_scratch(&block_tile, 1),
        .gain = und_scratch(&block_tile, 1),
        .mean_coefficient = und_scratch(&block_tile, 1),
        .distance_scale = und_scratch(&block_tile, 1),
        .max_logit = und_scratch(&block_tile, 1),
        .total_weight = und_scratch(&block_tile, 1),
        .point = und_scratch(&block_tile, tile->dim),
        .posterior_mean = und_scratch(&block_tile, tile->dim),
        .weights = und_scratch(&block_tile, count),
        .temporary = und_scratch(&block_tile, needs_derivatives ? count : 0),
    };
    for (; block.first_lane < tile->width; block.first_lane += block.lane_count) {
        block.lane_count = und_smaller(tile->width - block.first_lane, max_lanes);
        compute_prediction(&block, is_conditioned);
        if (query->log_density)
            compute_log_density(&block);
        if (needs_derivatives)
            compute_derivatives(&block);
    }
}
