/* The posterior of a mixture under a linear measurement: each component receives a Kalman update,
 * and its weight is multiplied by its marginal likelihood of the observation. */
#include "lib/guidance/conditional.h"
#include "lib/guidance/kalman.h"
#include "lib/guidance/linear.h"

#include <math.h>
#include <undiffuse/matrix.h>

/* The posterior is also stored as an und_mixture, for metrics and histograms, if its principal axes
 * are within these limits: count dim^2 values, and count dim^3 for diagonalization. */
static constexpr double max_axis_value_count = 1 << 25;
static constexpr double max_diagonalization_size = 2e8;
/* A posterior variance below this fraction of the prior variance is rounding error. */
static constexpr double variance_tolerance = 1e-12;

typedef struct conditioned_mixture {
    const und_mixture *prior;
    const und_linear_measurement *linear;
    und_kalman_component *components;
    const double *cumulative_weights; /* for a shared observation, else nullptr */
} conditioned_mixture;

/* Fills weights[count], and returns the log-evidence. */
static double compute_weights(const conditioned_mixture *self, const double *observed,
                              double *weights, und_arena *scratch)
{
    const und_mark mark = und_arena_mark(scratch);
    for (size_t k = 0; k < self->prior->count; k++) {
        const und_kalman_component component =
            und_kalman_mask_missing(&self->components[k], observed, scratch);
        weights[k] = log(self->prior->weights[k]) +
                     und_kalman_compute_log_likelihood(&component, observed, scratch);
        und_arena_rewind(scratch, mark);
    }
    return und_normalize_log_weights(self->prior->count, weights);
}

static size_t select_component(const conditioned_mixture *self, const double *observed, double u,
                               und_arena *scratch)
{
    const size_t count = self->prior->count;
    if (self->cumulative_weights || count == 1)
        return count == 1 ? 0 : und_find_cumulative_index(count, self->cumulative_weights, u);
    double *weights = und_take(scratch, count, sizeof *weights);
    compute_weights(self, observed, weights, scratch);
    return und_find_cumulative_index(count, und_accumulate_weights(count, weights, scratch), u);
}

/* Matheron's rule: updates a prior sample toward the observation plus fresh noise. */
static void draw_sample(const void *fields, const und_tile *tile, const double *observed, double *x)
{
    const conditioned_mixture *self = fields;
    const size_t dim = tile->dim, width = tile->width, count = self->linear->count;
    double *u = und_scratch(tile, 1);
    double *noise = und_scratch(tile, count);
    double *sample = und_take(tile->scratch, dim, sizeof *sample);
    double *y = und_take(tile->scratch, count, sizeof *y);
    und_uniforms(&tile->noise, UND_DRAW_DATA, 1, width, u);
    und_normals(&tile->noise, UND_DRAW_DATA + 1, dim, width, x);
    und_normals(&tile->noise, UND_DRAW_DATA + 2, count, width, noise);
    const und_mark mark = und_arena_mark(tile->scratch);
    for (size_t lane = 0; lane < width; lane++) {
        for (size_t j = 0; j < count; j++)
            y[j] = observed[j * width + lane];
        const und_kalman_component component = und_kalman_mask_missing(
            &self->components[select_component(self, y, u[lane], tile->scratch)], y, tile->scratch);
        for (size_t j = 0; j < count; j++)
            y[j] += sqrt(self->linear->noise_variances[j]) * noise[j * width + lane];
        for (size_t i = 0; i < dim; i++)
            sample[i] = x[i * width + lane];
        und_kalman_apply_covariance(&component, true, sample, tile->scratch);
        und_combine2(dim, 1, sample, 1, component.mean, sample);
        und_kalman_update(&component, y, sample, tile->scratch);
        for (size_t i = 0; i < dim; i++)
            x[i * width + lane] = sample[i];
        und_arena_rewind(tile->scratch, mark);
    }
    if (und_linear_is_noise_free(self->linear))
        und_linear_replace_projection(self->linear, tile, observed, x);
}

static double condition_variance(double variance, double noise_variance)
{
    return noise_variance > 0 ? variance * noise_variance / (variance + noise_variance) : 0;
}

/* Fills variances[dim] with the posterior variances of component k along the coordinates. */
static void compute_coordinate_variances(const conditioned_mixture *self, size_t k,
                                         double *variances, und_arena *scratch)
{
    const und_linear_measurement *linear = self->linear;
    const und_kalman_component *component = &self->components[k];
    const size_t dim = component->dim;
    for (size_t i = 0; i < dim; i++)
        variances[i] = und_mixture_coordinate_variance(self->prior, k, i);
    if (linear->indices && !component->axes) {
        for (size_t j = 0; j < linear->count; j++)
            variances[linear->indices[j]] =
                condition_variance(variances[linear->indices[j]], linear->noise_variances[j]);
        return;
    }
    const double *reduction = und_kalman_compute_reduction(component, scratch);
    for (size_t i = 0; i < dim; i++) {
        double variance = variances[i];
        for (size_t j = 0; j < linear->count; j++)
            variance -= reduction[j * dim + i] * reduction[j * dim + i];
        variances[i] = variance > variance_tolerance * variances[i] ? variance : 0;
    }
}

/* Fills axes[dim][dim] with an orthonormal basis whose first rows are those of B, up to sign, by
 * Householder reflections. */
static void complete_basis(const und_linear_measurement *linear, size_t dim, double *axes,
                           und_arena *scratch)
{
    double *normal = und_take(scratch, dim, sizeof *normal);
    double *combination = und_take(scratch, dim, sizeof *combination);
    und_fill(dim * dim, 0, axes);
    for (size_t i = 0; i < dim; i++)
        axes[i * dim + i] = 1;
    for (size_t j = 0; j < linear->count; j++) {
        for (size_t a = j; a < dim; a++)
            normal[a] = und_compute_dot_product(dim, axes + a * dim, linear->rows + j * dim);
        normal[j] += copysign(1, normal[j]);
        const double scale = 2 / und_compute_dot_product(dim - j, normal + j, normal + j);
        und_fill(dim, 0, combination);
        for (size_t a = j; a < dim; a++)
            und_combine2(dim, 1, combination, normal[a], axes + a * dim, combination);
        for (size_t a = j; a < dim; a++)
            und_combine2(dim, 1, axes + a * dim, -scale * normal[a], combination, axes + a * dim);
    }
}

static void diagonalize_component(const und_kalman_component *component, double *variances,
                                  double *axes, und_arena *scratch)
{
    const size_t dim = component->dim;
    const double *reduction = und_kalman_compute_reduction(component, scratch);
    double *covariance = und_alloc(scratch, dim * dim, sizeof *covariance);
    double trace = 0;
    for (size_t i = 0; i < dim; i++) {
        double *row = covariance + i * dim;
        trace += component->variances[i];
        row[i] = 1;
        und_kalman_apply_covariance(component, false, row, scratch);
        for (size_t j = 0; j < component->linear->count; j++)
            und_combine2(dim, 1, row, -reduction[j * dim + i], reduction + j * dim, row);
    }
    und_symmetric_eigen(dim, covariance, variances, axes);
    for (size_t i = 0; i < dim; i++)
        variances[i] = variances[i] > variance_tolerance * trace ? variances[i] : 0;
}

/* Replaces the coordinate variances of *posterior with principal variances and axes. Returns false
 * if that exceeds the limits. */
static bool compute_principal_axes(const conditioned_mixture *self, und_mixture *posterior,
                                   und_arena *arena)
{
    const und_linear_measurement *linear = self->linear;
    const size_t dim = posterior->dim, count = posterior->count;
    bool is_isotropic = true, is_axis_aligned = linear->indices;
    for (size_t k = 0; k < count; k++) {
        is_isotropic &= self->components[k].is_isotropic;
        is_axis_aligned &= !self->components[k].axes;
    }
    const double value_count = (double)count * (double)dim * (double)dim;
    if (is_axis_aligned || value_count > max_axis_value_count ||
        (!is_isotropic && value_count * (double)dim > max_diagonalization_size))
        return is_axis_aligned;

    double *variances = und_take(arena, count * dim, sizeof *variances);
    double *axes = und_take(arena, count * dim * dim, sizeof *axes);
    posterior->variances = variances;
    posterior->axes = axes;
    const und_mark mark = und_arena_mark(arena);
    if (is_isotropic)
        complete_basis(linear, dim, axes, arena);
    for (size_t k = 0; k < count; k++, variances += dim) {
        und_arena_rewind(arena, mark);
        if (!is_isotropic) {
            diagonalize_component(&self->components[k], variances, axes + k * dim * dim, arena);
            continue;
        }
        und_scale(dim * dim, 1, axes, axes + k * dim * dim);
        und_fill(dim, self->components[k].variances[0], variances);
        for (size_t j = 0; j < linear->count; j++)
            variances[j] = condition_variance(variances[j], linear->noise_variances[j]);
    }
    return true;
}

static void compute_posterior(const conditioned_mixture *self, const double *observation,
                              const double *weights, und_arena *arena, und_conditional *conditional)
{
    const size_t dim = self->prior->dim, count = self->prior->count;
    double *means = und_copy(arena, self->prior->means, count * dim, sizeof *means);
    double *variances = und_take(arena, count * dim, sizeof *variances);
    double *mean = und_alloc(arena, dim, sizeof *mean);
    double *variance = und_alloc(arena, dim, sizeof *variance);
    const und_mark mark = und_arena_mark(arena);
    for (size_t k = 0; k < count; k++) {
        und_kalman_update(&self->components[k], observation, means + k * dim, arena);
        compute_coordinate_variances(self, k, variances + k * dim, arena);
        und_combine2(dim, 1, mean, weights[k], means + k * dim, mean);
        und_arena_rewind(arena, mark);
    }
    for (size_t i = 0; i < count * dim; i++)
        variance[i % dim] += weights[i / dim] * (variances[i] + pow(means[i] - mean[i % dim], 2));

    und_mixture *posterior = und_copy(arena, self->prior, 1, sizeof *posterior);
    posterior->weights = weights;
    posterior->means = means;
    posterior->variances = variances;
    posterior->axes = nullptr;
    posterior->rank = 0;
    conditional->mean = mean;
    conditional->variance = variance;
    conditional->mixture = compute_principal_axes(self, posterior, arena) ? posterior : nullptr;
}

und_conditioning_status und_condition_mixture(const und_conditioning_problem *problem,
                                              und_conditional *conditional)
{
    und_arena *arena = problem->arena;
    const und_mixture *prior = problem->prior->mixture;
    conditioned_mixture *self = und_alloc(arena, 1, sizeof *self);
    *self = (conditioned_mixture){prior, problem->evidence->linear,
                                  .components =
                                      und_take(arena, prior->count, sizeof *self->components)};
    for (size_t k = 0; k < prior->count; k++)
        self->components[k] = und_kalman_create(prior, k, self->linear, arena);
    *conditional = (und_conditional){.self = self, .draw = draw_sample};
    if (!problem->observation)
        return UND_CONDITIONED;

    double *weights = und_take(arena, prior->count, sizeof *weights);
    const double log_evidence = compute_weights(self, problem->observation, weights, arena);
    if (isinf(log_evidence))
        return UND_ZERO_EVIDENCE;
    conditional->log_evidence = log_evidence + problem->evidence->log_offset;
    self->cumulative_weights = und_accumulate_weights(prior->count, weights, arena);
    compute_posterior(self, problem->observation, weights, arena, conditional);
    return UND_CONDITIONED;
}
