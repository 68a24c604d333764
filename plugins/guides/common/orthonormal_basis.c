/* Expresses a measurement in an orthonormal basis, in normalized units. */
#include "guides/common/observation.h"

#include <math.h>
#include <undiffuse/matrix.h>

/* The largest dimension at which computing the data's covariance is worth its cost. */
enum { MAX_COVARIANCE_DIM = 1024 };

/* The variance along a basis vector is at least this fraction of the mean variance. Otherwise a
 * pixel that is constant in the training set would dominate the likelihood. */
static constexpr double min_variance_fraction = 0.05;
/* An eigenvalue of the Gram matrix below this fraction of the largest is treated as zero. */
static constexpr double min_eigenvalue_ratio = 1e-13;

static void build_basis_from_indices(observation *self, und_arena *arena)
{
    const und_data *data = self->data;
    double *noise_variances = und_take(arena, self->measurement_count, sizeof *noise_variances);
    double *offset = und_take(arena, self->measurement_count, sizeof *offset);
    double *transform = und_take(arena, self->measurement_count, sizeof *transform);
    for (size_t j = 0; j < self->measurement_count; j++) {
        offset[j] = data->shift ? data->shift[self->indices[j]] : 0;
        transform[j] = data->scale ? 1 / data->scale[self->indices[j]] : 1;
        noise_variances[j] = pow(self->std * transform[j], 2);
    }
    self->linear = (und_linear_measurement){.count = self->measurement_count,
                                            .indices = self->indices,
                                            .noise_variances = noise_variances};
    self->offset = offset;
    self->transform = transform;
}

/* The singular value decomposition of the matrix in normalized units, U S B, gives the rows B and
 * the transform S^-1 U^T. */
static void build_basis_from_matrix(observation *self, und_arena *arena)
{
    const und_data *data = self->data;
    const size_t dim = data->dim;
    const size_t m = self->measurement_count;
    double *scaled = und_take(arena, m * dim, sizeof *scaled);
    double *offset = und_alloc(arena, m, sizeof *offset);
    for (size_t i = 0; i < m * dim; i++) {
        scaled[i] = self->matrix[i] * (data->scale ? data->scale[i % dim] : 1);
        offset[i / dim] += self->matrix[i] * (data->shift ? data->shift[i % dim] : 0);
    }
    double *eigenvalues = und_take(arena, dim, sizeof *eigenvalues);
    double *rows = und_take(arena, und_smaller(m, dim) * dim, sizeof *rows);
    const size_t rank = und_compute_principal_axes(m, dim, scaled, m, eigenvalues, rows);

    double *transform = und_take(arena, rank * m, sizeof *transform);
    double *noise_variances = und_take(arena, rank, sizeof *noise_variances);
    double *singular_values = und_take(arena, rank, sizeof *singular_values);
    size_t j = 0;
    for (; j < rank && eigenvalues[j] > min_eigenvalue_ratio * eigenvalues[0]; j++) {
        for (size_t k = 0; k < m; k++)
            transform[j * m + k] =
                und_compute_dot_product(dim, scaled + k * dim, rows + j * dim) / eigenvalues[j];
        noise_variances[j] = self->std * self->std / eigenvalues[j];
        singular_values[j] = sqrt(eigenvalues[j]);
    }
    self->linear = (und_linear_measurement){.count = j,
                                            .rows = rows,
                                            .noise_variances = noise_variances,
                                            .singular_values = singular_values};
    self->offset = offset;
    self->transform = transform;
}

/* Whether SMC would take the twist's covariance from the data instead of the model's Jacobian. For
 * images, only an explicit `method` or `candidates` selects SMC. */
static bool needs_data_covariance(const observation *self, const und_setup *setup)
{
    const bool is_smc_requested =
        und_node_get(setup->node, "method") || self->guidance.candidates != UND_UNSET;
    return self->guidance.method == UND_POSTERIOR && und_has_real_state(setup->process) &&
           (!self->data->image.channels || is_smc_requested) &&
           (self->linear.count > UND_MAX_JACOBIAN_ROWS || !setup->model->has_pullback);
}

static bool can_decorrelate(const observation *self)
{
    const und_linear_measurement *basis = &self->linear;
    for (size_t j = 1; j < basis->count; j++)
        if (basis->noise_variances[j] != basis->noise_variances[0])
            return false;
    return basis->indices && !self->observed_data.has_missing &&
           self->data->dim <= MAX_COVARIANCE_DIM;
}

/* Decorrelates the observed coordinates; otherwise correlated coordinates would be counted as
 * independent measurements. */
static void compute_principal_axes(const und_data *data, und_linear_measurement *basis,
                                   double *variances, und_arena *arena)
{
    const size_t count = basis->count;
    const double *covariance = und_data_covariance(data, arena);
    double *observed_covariance = und_take(arena, count * count, sizeof *observed_covariance);
    double *axes = und_take(arena, count * count, sizeof *axes);
    for (size_t i = 0; i < count * count; i++)
        observed_covariance[i] =
            covariance[basis->indices[i / count] * data->dim + basis->indices[i % count]];
    und_symmetric_eigen(count, observed_covariance, variances, axes);
    basis->axes = axes;
}

bool build_measurement_basis(observation *self, const und_setup *setup)
{
    const und_data *data = self->data;
    und_linear_measurement *basis = &self->linear;
    if (self->indices)
        build_basis_from_indices(self, setup->arena);
    else
        build_basis_from_matrix(self, setup->arena);
    if (basis->count == 0)
        return und_refuse(setup, "matrix",
                          "matrix (%zu x %zu) is all zero; it needs a nonzero element",
                          self->measurement_count, data->dim);

    double *variances = und_alloc(setup->arena, basis->count, sizeof *variances);
    for (size_t j = 0; basis->indices && j < basis->count; j++)
        variances[j] = data->variance[basis->indices[j]];
    for (size_t i = 0; basis->rows && i < basis->count * data->dim; i++)
        variances[i / data->dim] += basis->rows[i] * basis->rows[i] * data->variance[i % data->dim];
    /* Without the covariance, any combination of basis vectors may have the data's largest
     * variance. A twist that is too broad only acts late, whereas one that is too narrow
     * overshoots, for example in an image's brightness. */
    if (needs_data_covariance(self, setup) && basis->count > 1 && !setup->rehearsal) {
        if (can_decorrelate(self))
            compute_principal_axes(data, basis, variances, setup->arena);
        else
            und_fill(basis->count, data->largest_scale * data->largest_scale, variances);
    }

    double mean_variance = 0;
    for (size_t i = 0; i < data->dim; i++)
        mean_variance += data->variance[i] / (double)data->dim;
    for (size_t j = 0; j < basis->count; j++)
        variances[j] =
            fmax(variances[j], mean_variance > 0 ? min_variance_fraction * mean_variance : 1);
    basis->variances = variances;
    return true;
}
