/* The exact model of any mixture. Components are accumulated one at a time by Welford's update, so
 * the scratch memory does not grow with their number, and no covariance is a difference of large
 * sums. */
#include "lib/mixture/kernels.h"

#include <undiffuse/matrix.h>

/* The output of one component, or the running average over the components accumulated so far. */
typedef struct component_output {
    double *out, *score;  /* [dim][width]; the score is needed only for derivatives */
    double *divergence;   /* [width] */
    double *pullback;     /* [probe_count][dim][width] */
    double *logit;        /* [width]: the log-weight; for a sum, the maximum over its terms */
    double *total_weight; /* [width]: a sum's weight divided by exp(logit) */
} component_output;

typedef struct mixture_workspace {
    const und_mixture_plan *plan;
    const und_tile *tile;
    const und_query *query;
    size_t dim, width, probe_count;
    size_t axis_count;  /* less than dim for a mixture of low rank */
    double *complement; /* [dim][width], for low rank: a vector's part orthogonal to the axes */
    bool needs_derivatives, needs_logits, is_conditioned;
    double *offset, *rotated; /* [dim][width] */
    double *precision, *gain; /* [dim][distinct times], along the component's axes */
    double *sum_fraction, *component_fraction, *cotangent_product; /* [width] */
} mixture_workspace;

/* Fills in the precisions and gains, and initializes the logits with the normalizing constant. */
UND_INLINE void compute_shared_terms(const mixture_workspace *workspace, const double *variances,
                                     double log_prior, double *logit)
{
    const und_tile tile = *workspace->tile;
    const und_query query = *workspace->query;
#pragma omp simd
    for (size_t i = 0; i < workspace->dim; i++) {
        und_axis_terms axis_terms = und_axis_terms_compute(variances[i], &tile, &query, 0);
        workspace->precision[i] = axis_terms.precision;
        workspace->gain[i] = axis_terms.gain;
    }
    if (workspace->needs_logits) {
#pragma omp simd reduction(+ : log_prior)
        for (size_t i = 0; i < workspace->dim; i++)
            log_prior += und_log(workspace->precision[i] * (1 / (2 * M_PI))) / 2;
    }
    und_fill(workspace->width, log_prior, logit);
}

UND_INLINE void compute_lane_terms(const mixture_workspace *workspace, const double *variances,
                                   double log_prior, double *logit)
{
    const und_tile tile = *workspace->tile;
    const und_query query = *workspace->query;
    und_fill(workspace->width, log_prior, logit);
    for (size_t i = 0, run_length = 1; i < workspace->dim; i++, run_length++) {
        double *precision = workspace->precision + i * workspace->width;
        double *gain = workspace->gain + i * workspace->width;
#pragma omp simd
        for (size_t lane = 0; lane < workspace->width; lane++) {
            und_axis_terms axis_terms = und_axis_terms_compute(variances[i], &tile, &query, lane);
            precision[lane] = axis_terms.precision;
            gain[lane] = axis_terms.gain;
        }
        /* A run of equal variances shares one logarithm. */
        if (!workspace->needs_logits ||
            (i + 1 < workspace->dim && variances[i + 1] == variances[i]))
            continue;
#pragma omp simd
        for (size_t lane = 0; lane < workspace->width; lane++)
            logit[lane] += (double)run_length / 2 * und_log(precision[lane] * (1 / (2 * M_PI)));
        run_length = 0;
    }
}

/* Here and below, lane_stride is 0 when the time is shared, and otherwise 1. */
UND_INLINE double get_term(const mixture_workspace *workspace, size_t lane_stride,
                           const double *terms, size_t i, size_t lane)
{
    return terms[lane_stride ? i * workspace->width + lane : i];
}

/* out[dim][width] = base + mean times factor[width] times sign. */
UND_INLINE void add_mean(const mixture_workspace *workspace, const double *base, const double *mean,
                         double sign, const double *factor, double *out)
{
    for (size_t i = 0, row = 0; i < workspace->dim; i++, row += workspace->width) {
        const double coordinate = sign * mean[i];
#pragma omp simd
        for (size_t lane = 0; lane < workspace->width; lane++)
            out[row + lane] = base[row + lane] + coordinate * factor[lane];
    }
}

/* Rotates values[dim][width] to a component's principal axes, or back if is_inverse. Returns `out`,
 * or `values` if `axes` is nullptr. A forward rotation of low rank also sets the complement. */
UND_INLINE const double *rotate_values(const mixture_workspace *workspace, const double *axes,
                                       bool is_inverse, const double *values, double *out)
{
    if (!axes)
        return values;
    const size_t dim = workspace->dim, count = workspace->axis_count, width = workspace->width;
    und_matrix_apply(is_inverse ? dim : count, is_inverse ? count : dim, axes, is_inverse, width,
                     values, out);
    if (count < dim && !is_inverse) {
        und_matrix_apply(dim, count, axes, true, width, out, workspace->complement);
        und_combine2(dim * width, 1, values, -1, workspace->complement, workspace->complement);
    }
    return out;
}

/* out = sign * terms * values[dim][width] along each principal axis, rotated back to the coordinate
 * axes. */
UND_INLINE void scale_and_rotate_back(const mixture_workspace *workspace, size_t lane_stride,
                                      const double *axes, const double *terms, double sign,
                                      const double *values, double *out)
{
    double *scaled = axes ? workspace->offset : out;
    for (size_t i = 0, row = 0; i < workspace->axis_count; i++, row += workspace->width) {
#pragma omp simd
        for (size_t lane = 0; lane < workspace->width; lane++)
            scaled[row + lane] =
                sign * get_term(workspace, lane_stride, terms, i, lane) * values[row + lane];
    }
    rotate_values(workspace, axes, true, scaled, out);
    if (workspace->axis_count == workspace->dim)
        return;
    for (size_t row = 0; row < workspace->dim * workspace->width; row += workspace->width) {
#pragma omp simd
        for (size_t lane = 0; lane < workspace->width; lane++)
            out[row + lane] += sign * workspace->complement[row + lane] *
                               get_term(workspace, lane_stride, terms, workspace->dim - 1, lane);
    }
}

/* Subtracts from logit[width] half of the squared Mahalanobis distance along the axes, or in their
 * complement. */
UND_INLINE void subtract_distance(const mixture_workspace *workspace, size_t lane_stride,
                                  bool is_complement, const double *y, double *logit)
{
    const size_t row_count = is_complement ? workspace->dim : workspace->axis_count;
    for (size_t i = 0, row = 0; i < row_count; i++, row += workspace->width) {
        const size_t axis = is_complement ? workspace->dim - 1 : i;
#pragma omp simd
        for (size_t lane = 0; lane < workspace->width; lane++)
            logit[lane] -= get_term(workspace, lane_stride, workspace->precision, axis, lane) / 2 *
                           y[row + lane] * y[row + lane];
    }
}

UND_INLINE void differentiate_component(const mixture_workspace *workspace, size_t lane_stride,
                                        const double *axes, const double *y,
                                        component_output component)
{
    const size_t size = workspace->dim * workspace->width;
    scale_and_rotate_back(workspace, lane_stride, axes, workspace->precision, -1, y,
                          component.score);
    und_fill(workspace->width, 0, component.divergence);
    for (size_t i = 0; i < workspace->dim; i++) {
#pragma omp simd
        for (size_t lane = 0; lane < workspace->width; lane++)
            component.divergence[lane] +=
                get_term(workspace, lane_stride, workspace->gain, i, lane);
    }
    for (size_t start = 0; start < workspace->probe_count * size; start += size)
        scale_and_rotate_back(workspace, lane_stride, axes, workspace->gain, 1,
                              rotate_values(workspace, axes, false,
                                            workspace->query->cotangent + start,
                                            workspace->rotated),
                              component.pullback + start);
}

UND_INLINE void evaluate_component_strided(const mixture_workspace *workspace, size_t lane_stride,
                                           size_t k, component_output component)
{
    const und_mixture *mixture = &workspace->plan->mixture;
    const double *mean = mixture->means + k * workspace->dim;
    const double *variances = mixture->variances + k * workspace->dim;
    const double *axes =
        mixture->axes ? mixture->axes + k * workspace->axis_count * workspace->dim : nullptr;
    if (lane_stride)
        compute_lane_terms(workspace, variances, workspace->plan->log_weights[k], component.logit);
    else
        compute_shared_terms(workspace, variances, workspace->plan->log_weights[k],
                             component.logit);

    add_mean(workspace, workspace->query->x, mean, -1, workspace->tile->alpha, workspace->offset);
    const double *y = rotate_values(workspace, axes, false, workspace->offset, workspace->rotated);
    if (workspace->needs_logits)
        subtract_distance(workspace, lane_stride, false, y, component.logit);
    if (workspace->needs_logits && mixture->rank)
        subtract_distance(workspace, lane_stride, true, workspace->complement, component.logit);
    for (size_t lane = 0; workspace->is_conditioned && lane < workspace->width; lane++)
        component.logit[lane] =
            und_mask_logit(workspace->tile->label[lane], mixture->labels[k], component.logit[lane]);

    scale_and_rotate_back(workspace, lane_stride, axes, workspace->gain, 1, y, component.out);
    add_mean(workspace, component.out, mean, 1, workspace->query->clean_weight, component.out);
    if (workspace->needs_derivatives)
        differentiate_component(workspace, lane_stride, axes, y, component);
}

UND_VECTORISED static void evaluate_component(const mixture_workspace *original, size_t k,
                                              component_output component)
{
    const mixture_workspace workspace = *original; /* a local copy, which no store can alias */
    if (workspace.tile->shared_time)
        evaluate_component_strided(&workspace, 0, k, component);
    else
        evaluate_component_strided(&workspace, 1, k, component);
}

/* Sets the fractions of the total weight that belong to the running sum and to a new component. */
UND_INLINE void update_fractions(const mixture_workspace *workspace, component_output component,
                                 component_output sum)
{
#pragma omp simd
    for (size_t lane = 0; lane < workspace->width; lane++) {
        double logit_difference = component.logit[lane] - sum.logit[lane];
        double weight_ratio = und_exp(-fabs(logit_difference));
        double previous_weight =
            logit_difference > 0 ? sum.total_weight[lane] * weight_ratio : sum.total_weight[lane];
        double new_weight = logit_difference > 0 ? 1 : weight_ratio;
        double inverse_total = 1 / (previous_weight + new_weight);
        workspace->sum_fraction[lane] = previous_weight * inverse_total;
        workspace->component_fraction[lane] = new_weight * inverse_total;
        sum.total_weight[lane] = previous_weight + new_weight;
        sum.logit[lane] = logit_difference > 0 ? component.logit[lane] : sum.logit[lane];
    }
}

UND_INLINE void update_average(const mixture_workspace *workspace, size_t row_count,
                               const double *component, double *sum)
{
    for (size_t row = 0; row < row_count * workspace->width; row += workspace->width) {
#pragma omp simd
        for (size_t lane = 0; lane < workspace->width; lane++)
            sum[row + lane] = workspace->sum_fraction[lane] * sum[row + lane] +
                              workspace->component_fraction[lane] * component[row + lane];
    }
}

/* total[width] += sum_fraction * (a . b), for a and b [dim][width]. */
UND_INLINE void add_scaled_dot_product(const mixture_workspace *workspace, const double *a,
                                       const double *b, double *total_weight)
{
    for (size_t row = 0; row < workspace->dim * workspace->width; row += workspace->width) {
#pragma omp simd
        for (size_t lane = 0; lane < workspace->width; lane++)
            total_weight[lane] += workspace->sum_fraction[lane] * a[row + lane] * b[row + lane];
    }
}

/* Adds to a new component's Jacobian sum_fraction times the outer product of the deviations of its
 * output and its score from the running averages. */
UND_INLINE void accumulate_derivatives(const mixture_workspace *workspace,
                                       component_output component, component_output sum)
{
    const size_t size = workspace->dim * workspace->width;
    double *out_deviation = workspace->offset;
    double *score_deviation = workspace->rotated;
    und_combine2(size, 1, component.out, -1, sum.out, out_deviation);
    und_combine2(size, 1, component.score, -1, sum.score, score_deviation);
    add_scaled_dot_product(workspace, out_deviation, score_deviation, component.divergence);
    for (size_t probe = 0; probe < workspace->probe_count; probe++) {
        und_fill(workspace->width, 0, workspace->cotangent_product);
        add_scaled_dot_product(workspace, out_deviation, workspace->query->cotangent + probe * size,
                               workspace->cotangent_product);
        double *pullback = component.pullback + probe * size;
        for (size_t row = 0; row < size; row += workspace->width) {
#pragma omp simd
            for (size_t lane = 0; lane < workspace->width; lane++)
                pullback[row + lane] +=
                    workspace->cotangent_product[lane] * score_deviation[row + lane];
        }
    }
    update_average(workspace, 1, component.divergence, sum.divergence);
    update_average(workspace, workspace->probe_count * workspace->dim, component.pullback,
                   sum.pullback);
    update_average(workspace, workspace->dim, component.score, sum.score);
}

UND_VECTORISED static void accumulate_component(const mixture_workspace *original,
                                                component_output component, component_output sum)
{
    const mixture_workspace workspace = *original;
    update_fractions(&workspace, component, sum);
    if (workspace.needs_derivatives)
        accumulate_derivatives(&workspace, component, sum);
    update_average(&workspace, workspace.dim, component.out, sum.out);
}

UND_VECTORISED static void compute_log_density(size_t width, component_output sum, double *out)
{
#pragma omp simd
    for (size_t lane = 0; lane < width; lane++)
        out[lane] = sum.logit[lane] + und_log(sum.total_weight[lane]);
}

/* Uses the output arrays that `query` provides, and allocates the others from scratch. */
static component_output create_component_output(const mixture_workspace *workspace,
                                                const und_query *query)
{
    return (component_output){
        .out = query->out ? query->out : und_scratch(workspace->tile, workspace->dim),
        .score = und_scratch(workspace->tile, workspace->dim),
        .divergence = query->divergence ? query->divergence : und_scratch(workspace->tile, 1),
        .pullback = query->pullback
                        ? query->pullback
                        : und_scratch(workspace->tile, workspace->probe_count * workspace->dim),
        .logit = und_scratch(workspace->tile, 1),
        .total_weight = und_scratch(workspace->tile, 1),
    };
}

static mixture_workspace create_workspace(const und_mixture_plan *plan, const und_tile *tile,
                                          const und_query *query)
{
    const und_mixture *mixture = &plan->mixture;
    return (mixture_workspace){
        .plan = plan,
        .tile = tile,
        .query = query,
        .dim = mixture->dim,
        .width = tile->width,
        .axis_count = und_mixture_get_axis_count(mixture),
        .complement = mixture->rank ? und_scratch(tile, mixture->dim) : nullptr,
        .probe_count = query->pullback ? query->probes : 0,
        .needs_derivatives = query->divergence || query->pullback,
        .needs_logits = mixture->count > 1 || query->log_density,
        .is_conditioned = und_mixture_is_conditioned(plan, tile),
        .offset = und_scratch(tile, mixture->dim),
        .rotated = und_scratch(tile, mixture->dim),
        .gain = und_scratch(tile, mixture->dim),
        .precision = und_scratch(tile, mixture->dim),
        .sum_fraction = und_scratch(tile, 1),
        .component_fraction = und_scratch(tile, 1),
        .cotangent_product = und_scratch(tile, 1),
    };
}

void und_mixture_evaluate(const und_mixture_plan *plan, const und_tile *tile,
                          const und_query *query)
{
    const mixture_workspace workspace = create_workspace(plan, tile, query);
    component_output sum = create_component_output(&workspace, query);
    component_output component = create_component_output(&workspace, &(und_query){});
    evaluate_component(&workspace, 0, sum);
    und_fill(workspace.width, 1, sum.total_weight);
    for (size_t k = 1; k < plan->mixture.count; k++) {
        evaluate_component(&workspace, k, component);
        accumulate_component(&workspace, component, sum);
    }
    if (query->log_density)
        compute_log_density(workspace.width, sum, query->log_density);
}

/* out[dim][width]: the posterior variance of each clean coordinate given x and component k. */
UND_VECTORISED static void compute_component_variance(const mixture_workspace *workspace, size_t k,
                                                      double *out)
{
    const und_mixture *mixture = &workspace->plan->mixture;
    const double *alpha = workspace->tile->alpha;
    const double *sigma = workspace->tile->sigma;
    const double *axes =
        mixture->axes ? mixture->axes + k * workspace->axis_count * workspace->dim : nullptr;
    double *axis_variances = axes ? workspace->rotated : out;
    for (size_t axis = 0; axis < workspace->dim; axis++) {
        const double variance = mixture->variances[k * workspace->dim + axis];
        double *row = axis_variances + axis * workspace->width;
        const size_t time_count = und_distinct_times(workspace->tile);
#pragma omp simd
        for (size_t lane = 0; lane < time_count; lane++) {
            double noise_variance = sigma[lane] * sigma[lane];
            row[lane] =
                variance * noise_variance / (alpha[lane] * alpha[lane] * variance + noise_variance);
        }
        und_spread(workspace->tile, row);
    }
    if (!axes)
        return;
    und_mark mark = und_arena_mark(workspace->tile->scratch);
    const size_t count = workspace->axis_count, width = workspace->width;
    double *squared_axes =
        und_take(workspace->tile->scratch, count * workspace->dim, sizeof *squared_axes);
    for (size_t i = 0; i < count * workspace->dim; i++)
        squared_axes[i] = axes[i] * axes[i];
    const double *residual = axis_variances + (workspace->dim - 1) * width;
    for (size_t i = 0; i < mixture->rank; i++)
        und_combine2(width, 1, axis_variances + i * width, -1, residual,
                     axis_variances + i * width);
    und_matrix_apply(workspace->dim, count, squared_axes, true, width, axis_variances, out);
    for (size_t i = 0; mixture->rank && i < workspace->dim; i++)
        und_combine2(width, 1, out + i * width, 1, residual, out + i * width);
    und_arena_rewind(workspace->tile->scratch, mark);
}

UND_VECTORISED static void accumulate_variance(const mixture_workspace *workspace,
                                               component_output component, component_output sum,
                                               const double *component_variance, double *variance)
{
    update_fractions(workspace, component, sum);
    for (size_t row = 0; row < workspace->dim * workspace->width; row += workspace->width) {
#pragma omp simd
        for (size_t lane = 0; lane < workspace->width; lane++) {
            const size_t i = row + lane;
            double deviation = component.out[i] - sum.out[i];
            variance[i] =
                workspace->sum_fraction[lane] *
                    (variance[i] + workspace->component_fraction[lane] * deviation * deviation) +
                workspace->component_fraction[lane] * component_variance[i];
        }
    }
    update_average(workspace, workspace->dim, component.out, sum.out);
}

void und_mixture_compute_posterior_moments(const und_mixture_plan *plan, const und_tile *tile,
                                           const double *x, double *mean, double *variance)
{
    double *weights = und_scratch(tile, 2);
    und_fill(tile->width, 1, weights);
    und_fill(tile->width, 0, weights + tile->width);
    und_query query = {.x = x, .clean_weight = weights, .score_weight = weights + tile->width};
    query.out = mean;
    const mixture_workspace workspace = create_workspace(plan, tile, &query);
    component_output sum = create_component_output(&workspace, &query);
    component_output component = create_component_output(&workspace, &(und_query){});
    double *component_variance = und_scratch(tile, tile->dim);
    evaluate_component(&workspace, 0, sum);
    compute_component_variance(&workspace, 0, variance);
    und_fill(workspace.width, 1, sum.total_weight);
    for (size_t k = 1; k < plan->mixture.count; k++) {
        evaluate_component(&workspace, k, component);
        compute_component_variance(&workspace, k, component_variance);
        accumulate_variance(&workspace, component, sum, component_variance, variance);
    }
}
