/* An isotropic mixture's prediction in a few dimensions, in one pass over the components. Weights
 * are not divided by their maximum, which would need a separate pass; that is accurate unless every
 * mean is over twenty standard deviations from x. */
#include "lib/mixture/kernels.h"

enum { GROUP_SIZE = 4 }; /* components that share a pass over the lanes */

static constexpr double min_total_weight =
    0x1p-400; /* far above the weights clamped to min_logit */

/* Compile-time constants at each call, so that every variant of the pass is specialized. */
typedef struct pass_shape {
    size_t dim;
    bool has_lane_times; /* for adaptive steps; also sums |mean|^2 for the divergence */
} pass_shape;

typedef struct fused_pass {
    size_t width;
    double min_logit;
    /* The base-2 logit is log_prior - |x - mean_scale mean|^2, where x is prescaled. */
    const double *mean_scale; /* [width], or [1] at a shared time */
    const double *x;          /* [dim][width] */
    double *sums;   /* [dim + 2][width]: of weights times means, times 1 and times |mean|^2 */
    double *logits; /* [GROUP][width] */
} fused_pass;

typedef struct component_group {
    double log_prior[GROUP_SIZE], factors[GROUP_SIZE][UND_MAX_FUSED_DIM + 2];
    double center[GROUP_SIZE][UND_MAX_FUSED_DIM]; /* at a shared time */
} component_group;

UND_INLINE void compute_logits(const fused_pass *pass, const component_group *group,
                               pass_shape shape, size_t count, size_t lane)
{
#pragma GCC unroll 16
    for (size_t k = 0; k < count; k++) {
        double logit = group->log_prior[k];
#pragma GCC unroll 16
        for (size_t i = 0; i < shape.dim; i++) {
            double center = shape.has_lane_times ? pass->mean_scale[lane] * group->factors[k][i]
                                                 : group->center[k][i];
            double offset = pass->x[i * pass->width + lane] - center;
            logit -= offset * offset;
        }
        pass->logits[k * pass->width + lane] = logit > pass->min_logit ? logit : pass->min_logit;
    }
}

UND_INLINE void accumulate_lane(const fused_pass *pass, const component_group *group,
                                pass_shape shape, size_t count, size_t lane)
{
    double weights[GROUP_SIZE];
#pragma GCC unroll 16
    for (size_t k = 0; k < count; k++)
        weights[k] = und_fast_exp2(pass->logits[k * pass->width + lane]);
#pragma GCC unroll 16
    for (size_t i = 0; i <= shape.dim + shape.has_lane_times; i++) {
        double sum = pass->sums[i * pass->width + lane];
#pragma GCC unroll 16
        for (size_t k = 0; k < count; k++)
            sum += i == shape.dim ? weights[k] : weights[k] * group->factors[k][i];
        pass->sums[i * pass->width + lane] = sum;
    }
}

/* Accumulates all complete groups of `count` components from index `first`, and returns the index
 * of the next component. */
UND_INLINE size_t accumulate_groups(const und_mixture_plan *plan, fused_pass pass, pass_shape shape,
                                    size_t count, size_t first)
{
    for (; first + count <= plan->mixture.count; first += count) {
        component_group group;
        for (size_t k = 0; k < count; k++) {
            const double *mean = plan->mixture.means + (first + k) * shape.dim;
            group.log_prior[k] = UND_LOG2_E * plan->log_weights[first + k];
            group.factors[k][shape.dim + 1] = 0;
            for (size_t i = 0; i < shape.dim; i++) {
                group.factors[k][i] = mean[i];
                group.factors[k][shape.dim + 1] += mean[i] * mean[i];
                group.center[k][i] = pass.mean_scale[0] * mean[i];
            }
        }
        /* In a single loop the dependency chain is too long for out-of-order execution to overlap
         * iterations. */
#pragma omp simd
        for (size_t lane = 0; lane < pass.width; lane++)
            compute_logits(&pass, &group, shape, count, lane);
#pragma omp simd
        for (size_t lane = 0; lane < pass.width; lane++)
            accumulate_lane(&pass, &group, shape, count, lane);
    }
    return first;
}

UND_INLINE void accumulate_components(const und_mixture_plan *plan, fused_pass pass,
                                      pass_shape shape)
{
    und_fill((shape.dim + 1 + shape.has_lane_times) * pass.width, 0, pass.sums);
    size_t next_component = accumulate_groups(plan, pass, shape, GROUP_SIZE, 0);
    next_component = accumulate_groups(plan, pass, shape, 2, next_component);
    accumulate_groups(plan, pass, shape, 1, next_component);
}

/* Writes one lane's prediction, and returns whether its total weight underflowed. */
UND_INLINE bool finish_lane(fused_pass pass, size_t dim, const double *x, double gain,
                            double sum_coefficient, size_t lane, double *out, double *totals)
{
    double total = pass.sums[dim * pass.width + lane];
    totals[lane] = total < min_total_weight ? 0 : total;
#pragma GCC unroll 16
    for (size_t i = 0; i < dim; i++)
        out[i * pass.width + lane] =
            gain * x[i * pass.width + lane] + sum_coefficient * pass.sums[i * pass.width + lane];
    return total < min_total_weight;
}

UND_INLINE size_t evaluate_at_shared_time(const und_mixture_plan *plan, const und_tile *tile,
                                          const und_query *query, size_t dim, double *totals)
{
    const size_t width = tile->width;
    const double *x = query->x;
    double *out = query->out;
    und_axis_terms axis_terms = und_axis_terms_compute(plan->mixture.variances[0], tile, query, 0);
    double scale = sqrt(UND_LOG2_E / 2 * axis_terms.precision);
    double mean_scale = scale * tile->alpha[0];
    fused_pass pass = {width,
                       plan->min_logit,
                       &mean_scale,
                       out,
                       und_scratch(tile, dim + 1),
                       und_scratch(tile, GROUP_SIZE)};
    und_scale(dim * width, scale, x, out);
    accumulate_components(plan, pass, (pass_shape){dim, false});

    size_t underflow_count = 0;
#pragma omp simd reduction(+ : underflow_count)
    for (size_t lane = 0; lane < width; lane++)
        underflow_count += finish_lane(pass, dim, x, axis_terms.gain,
                                       axis_terms.mean_coefficient / pass.sums[dim * width + lane],
                                       lane, out, totals);
    return underflow_count;
}

UND_INLINE size_t evaluate_at_lane_times(const und_mixture_plan *plan, const und_tile tile,
                                         const und_query query, size_t dim, double *totals)
{
    const size_t width = tile.width;
    const double variance = plan->mixture.variances[0];
    double *mean_scale = und_scratch(&tile, 1);
    double *gain = und_scratch(&tile, 1);
    double *mean_coefficient = und_scratch(&tile, 1);
    double *divergence = query.divergence ? query.divergence : und_scratch(&tile, 1);
#pragma GCC ivdep
    for (size_t lane = 0; lane < width; lane++) {
        und_axis_terms axis_terms = und_axis_terms_compute(variance, &tile, &query, lane);
        double scale = sqrt(UND_LOG2_E / 2 * axis_terms.precision);
        mean_scale[lane] = scale * tile.alpha[lane];
        gain[lane] = axis_terms.gain;
        mean_coefficient[lane] = axis_terms.mean_coefficient;
        /* Multiplied by variance_of_means below. */
        divergence[lane] = axis_terms.mean_coefficient * tile.alpha[lane] * axis_terms.precision;
#pragma GCC unroll 16
        for (size_t i = 0; i < dim; i++)
            query.out[i * width + lane] = scale * query.x[i * width + lane];
    }
    fused_pass pass = {width,
                       plan->min_logit,
                       mean_scale,
                       query.out,
                       und_scratch(&tile, dim + 2),
                       und_scratch(&tile, GROUP_SIZE)};
    accumulate_components(plan, pass, (pass_shape){dim, true});

    size_t underflow_count = 0;
#pragma omp simd reduction(+ : underflow_count)
    for (size_t lane = 0; lane < width; lane++) {
        double inverse_total = 1 / pass.sums[dim * width + lane];
        double variance_of_means = inverse_total * pass.sums[(dim + 1) * width + lane];
#pragma GCC unroll 16
        for (size_t i = 0; i < dim; i++)
            variance_of_means -= (inverse_total * pass.sums[i * width + lane]) *
                                 (inverse_total * pass.sums[i * width + lane]);
        divergence[lane] = (double)dim * gain[lane] + divergence[lane] * variance_of_means;
        underflow_count +=
            finish_lane(pass, dim, query.x, gain[lane], mean_coefficient[lane] * inverse_total,
                        lane, query.out, totals);
    }
    return underflow_count;
}

UND_INLINE size_t evaluate_fused(const und_mixture_plan *plan, const und_tile *tile,
                                 const und_query *query, size_t dim, double *totals)
{
    return tile->shared_time ? evaluate_at_shared_time(plan, tile, query, dim, totals)
                             : evaluate_at_lane_times(plan, *tile, *query, dim, totals);
}

UND_VECTORISED size_t und_mixture_evaluate_fused(const und_mixture_plan *plan, const und_tile *tile,
                                                 const und_query *query, double *totals)
{
    if (tile->dim == 1)
        return evaluate_fused(plan, tile, query, 1, totals);
    if (tile->dim == 2)
        return evaluate_fused(plan, tile, query, 2, totals);
    return evaluate_fused(plan, tile, query, UND_MAX_FUSED_DIM, totals);
}
