#include "lib/guidance/kalman.h"

#include <math.h>
#include <undiffuse/matrix.h>

/* The minimum pivot of S, relative to the component's largest variance. It gives a noise-free
 * measurement of a degenerate direction a finite likelihood. */
static constexpr double min_relative_pivot = 1e-13;

static double project_onto_row(const und_kalman_component *self, size_t j, const double *x)
{
    const und_linear_measurement *linear = self->linear;
    return linear->indices ? x[linear->indices[j]]
                           : und_compute_dot_product(self->dim, linear->rows + j * self->dim, x);
}

/* Adds `weight` times row j of B to x[dim]. */
static void add_row(const und_kalman_component *self, size_t j, double weight, double *x)
{
    const und_linear_measurement *linear = self->linear;
    if (linear->indices)
        x[linear->indices[j]] += weight;
    else
        und_combine2(self->dim, 1, x, weight, linear->rows + j * self->dim, x);
}

void und_kalman_apply_covariance(const und_kalman_component *component, bool is_square_root,
                                 double *x, und_arena *scratch)
{
    const size_t dim = component->dim, axis_count = component->axis_count;
    const double *variances = component->variances;
    if (!component->axes) {
        for (size_t i = 0; i < dim; i++)
            x[i] *= is_square_root ? sqrt(variances[i]) : variances[i];
        return;
    }
    const und_mark mark = und_arena_mark(scratch);
    const double *input = und_copy(scratch, x, dim, sizeof *x);
    const double remainder = axis_count < dim ? variances[axis_count] : 0;
    und_scale(dim, is_square_root ? sqrt(remainder) : remainder, x, x);
    for (size_t a = 0; a < axis_count; a++) {
        const double *axis = component->axes + a * dim;
        const double gain =
            is_square_root ? sqrt(variances[a]) - sqrt(remainder) : variances[a] - remainder;
        und_combine2(dim, 1, x, gain * und_compute_dot_product(dim, axis, input), axis, x);
    }
    und_arena_rewind(scratch, mark);
}

/* Sets out[dim] to row j of B Sigma. */
static void compute_cross_covariance(const und_kalman_component *self, size_t j, double *out,
                                     und_arena *scratch)
{
    und_fill(self->dim, 0, out);
    add_row(self, j, 1, out);
    und_kalman_apply_covariance(self, false, out, scratch);
}

/* A missing value gets the row and column of the identity. `observed` may be nullptr. */
static const double *factor_covariance(const und_kalman_component *self, const double *observed,
                                       und_arena *arena)
{
    const size_t count = self->linear->count;
    double max_variance = 0;
    for (size_t i = 0; i < self->dim; i++)
        max_variance = fmax(max_variance, self->variances[i]);
    const double min_pivot = min_relative_pivot * (max_variance > 0 ? max_variance : 1);
    double *factor = und_alloc(arena, self->is_diagonal ? count : count * count, sizeof *factor);
    for (size_t j = 0; j < count; j++) {
        const bool is_missing = observed && isnan(observed[j]);
        if (self->is_diagonal) {
            factor[j] = is_missing ? 1 : sqrt(fmax(self->covariance[j], min_pivot));
            continue;
        }
        double *row = factor + j * count;
        for (size_t k = 0; !is_missing && k < j; k++)
            if (!observed || !isnan(observed[k]))
                row[k] = (self->covariance[j * count + k] -
                          und_compute_dot_product(k, row, factor + k * count)) /
                         factor[k * count + k];
        const double pivot = self->covariance[j * count + j] - und_compute_dot_product(j, row, row);
        row[j] = is_missing ? 1 : sqrt(fmax(pivot, min_pivot));
    }
    return factor;
}

und_kalman_component und_kalman_create(const und_mixture *mixture, size_t index,
                                       const und_linear_measurement *linear, und_arena *arena)
{
    const size_t dim = mixture->dim, count = linear->count;
    und_kalman_component self = {.linear = linear,
                                 .dim = dim,
                                 .axis_count = und_mixture_get_axis_count(mixture),
                                 .mean = mixture->means + index * dim,
                                 .variances = mixture->variances + index * dim,
                                 .is_isotropic = true};
    for (size_t i = 1; i < dim; i++)
        self.is_isotropic &= self.variances[i] == self.variances[0];
    if (mixture->axes && !self.is_isotropic)
        self.axes = mixture->axes + index * self.axis_count * dim;
    self.is_diagonal = self.is_isotropic || (linear->indices && !self.axes);

    double *covariance = und_take(arena, self.is_diagonal ? count : count * count, sizeof(double));
    double *cross_covariance = und_take(arena, self.is_diagonal ? 0 : dim, sizeof(double));
    for (size_t j = 0; j < count; j++) {
        if (self.is_diagonal) {
            covariance[j] = linear->noise_variances[j] +
                            self.variances[linear->indices ? linear->indices[j] : 0];
            continue;
        }
        compute_cross_covariance(&self, j, cross_covariance, arena);
        for (size_t k = 0; k <= j; k++)
            covariance[j * count + k] = project_onto_row(&self, k, cross_covariance);
        covariance[j * count + j] += linear->noise_variances[j];
    }
    self.covariance = covariance;
    self.factor = factor_covariance(&self, nullptr, arena);
    return self;
}

und_kalman_component und_kalman_mask_missing(const und_kalman_component *component,
                                             const double *observed, und_arena *arena)
{
    und_kalman_component masked = *component;
    for (size_t j = 0; j < component->linear->count; j++)
        if (isnan(observed[j])) {
            masked.factor = factor_covariance(component, observed, arena);
            break;
        }
    return masked;
}

static double get_pivot(const und_kalman_component *self, size_t j)
{
    return self->factor[self->is_diagonal ? j : j * self->linear->count + j];
}

/* Returns factor^-1 (observed - B x). */
static double *whiten_residuals(const und_kalman_component *self, const double *observed,
                                const double *x, und_arena *scratch)
{
    const size_t count = self->linear->count;
    double *values = und_take(scratch, count, sizeof *values);
    for (size_t j = 0; j < count; j++) {
        double residual = isnan(observed[j]) ? 0 : observed[j] - project_onto_row(self, j, x);
        if (!self->is_diagonal)
            residual -= und_compute_dot_product(j, self->factor + j * count, values);
        values[j] = residual / get_pivot(self, j);
    }
    return values;
}

double und_kalman_compute_log_likelihood(const und_kalman_component *component,
                                         const double *observed, und_arena *scratch)
{
    const double *values = whiten_residuals(component, observed, component->mean, scratch);
    double sum = 0;
    for (size_t j = 0; j < component->linear->count; j++)
        if (!isnan(observed[j]))
            sum -= values[j] * values[j] / 2 + log(sqrt(2 * M_PI) * get_pivot(component, j));
    return sum;
}

void und_kalman_update(const und_kalman_component *component, const double *observed, double *x,
                       und_arena *scratch)
{
    const size_t count = component->linear->count;
    double *values = whiten_residuals(component, observed, x, scratch);
    double *correction = und_alloc(scratch, component->dim, sizeof *correction);
    for (size_t j = count; j-- > 0;) {
        const double value = values[j] / get_pivot(component, j);
        if (!component->is_diagonal)
            und_combine2(j, 1, values, -value, component->factor + j * count, values);
        add_row(component, j, value, correction);
    }
    und_kalman_apply_covariance(component, false, correction, scratch);
    und_combine2(component->dim, 1, x, 1, correction, x);
}

double *und_kalman_compute_reduction(const und_kalman_component *component, und_arena *arena)
{
    const size_t dim = component->dim, count = component->linear->count;
    double *reduction = und_take(arena, count * dim, sizeof *reduction);
    for (size_t j = 0; j < count; j++) {
        double *row = reduction + j * dim;
        compute_cross_covariance(component, j, row, arena);
        for (size_t k = 0; !component->is_diagonal && k < j; k++)
            und_combine2(dim, 1, row, -component->factor[j * count + k], reduction + k * dim, row);
        und_scale(dim, 1 / get_pivot(component, j), row, row);
    }
    return reduction;
}
