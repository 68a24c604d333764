/* The moments and scales of data, from its mixture or its rows. */
#include "lib/data/statistics.h"
#include "lib/data/sample.h"

#include <undiffuse/matrix.h>
#include <undiffuse/mixture.h>
#include <undiffuse/parallel.h>

#include <math.h>
#include <string.h>

enum {
    MAX_SHARDS = 16,
    SHARD_ROWS = 1024,
    POWER_ITERATIONS = 16,
    SUBSAMPLE_VALUE_COUNT = 1 << 20, /* approximate size of the subsample for largest_scale */
    MIN_SUBSAMPLE_ROWS = 16,
};

/* A safety factor, since power iteration on a subsample underestimates the maximum variance. */
static constexpr double variance_margin = 1.5;

typedef struct data_statistics {
    double *mean, *variance; /* [dim] */
    double max_variance;
} data_statistics;

/* Bounds the largest eigenvalue of the sum of r r^T over rows[count][dim]. The trace alone would
 * be `dim` times too large for isotropic data. */
static double compute_eigenvalue_bound(size_t count, size_t dim, const double *rows,
                                       und_arena *arena)
{
    double *direction = und_take(arena, dim, sizeof *direction);
    double *product = und_take(arena, dim, sizeof *product);
    und_particle_normals(&(und_noise){}, UND_DRAW_DATA, dim, product);
    double norm = sqrt(und_compute_dot_product(dim, product, product));
    for (int iteration = 0; iteration < POWER_ITERATIONS && norm > 0; iteration++) {
        und_scale(dim, 1 / norm, product, direction);
        und_fill(dim, 0, product);
        for (const double *row = rows; row < rows + count * dim; row += dim)
            und_combine2(dim, 1, product, und_compute_dot_product(dim, row, direction), row,
                         product);
        norm = sqrt(und_compute_dot_product(dim, product, product));
    }
    return fmin(variance_margin * norm, und_compute_dot_product(count * dim, rows, rows));
}

static void compute_mixture_statistics(const und_mixture *mixture, data_statistics *out,
                                       und_arena *arena)
{
    const size_t dim = mixture->dim;
    /* Sums are relative to the first mean, to avoid cancellation far from the origin. */
    for (size_t k = 0; k < mixture->count; k++)
        for (size_t i = 0; i < dim; i++)
            out->mean[i] += mixture->weights[k] * (mixture->means[k * dim + i] - mixture->means[i]);
    und_combine2(dim, 1, out->mean, 1, mixture->means, out->mean);

    double *offsets = und_take(arena, mixture->count * dim, sizeof *offsets);
    for (size_t k = 0; k < mixture->count; k++) {
        double weight = mixture->weights[k];
        double max_component_variance = 0;
        for (size_t i = 0; i < dim; i++) {
            double offset = mixture->means[k * dim + i] - out->mean[i];
            double component_variance = und_mixture_coordinate_variance(mixture, k, i);
            out->variance[i] += weight * (offset * offset + component_variance);
            offsets[k * dim + i] = sqrt(weight) * offset;
            max_component_variance = fmax(max_component_variance, mixture->variances[k * dim + i]);
        }
        out->max_variance += weight * max_component_variance;
    }
    out->max_variance += compute_eigenvalue_bound(mixture->count, dim, offsets, arena);
}

typedef struct row_sum_job {
    const und_data *data;
    size_t shard_count;
    const double *center;             /* [dim] */
    double *sums, *squares, *example; /* [shard_count][stride] */
    size_t stride;                    /* keeps the shards on separate cache lines */
} row_sum_job;

UND_VECTORISED static void sum_shard(void *context, size_t shard)
{
    const row_sum_job *job = context;
    const und_data *data = job->data;
    double *restrict sums = job->sums + shard * job->stride;
    double *restrict squares = job->squares + shard * job->stride;
    double *x = job->example + shard * job->stride;
    size_t end = data->count * (shard + 1) / job->shard_count;
    for (size_t row = data->count * shard / job->shard_count; row < end; row++) {
        data->read(data->self, row, nullptr, x);
        for (size_t i = 0; i < data->dim; i++) {
            double offset = x[i] - job->center[i];
            sums[i] += offset;
            squares[i] += offset * offset;
        }
    }
}

static void compute_row_moments(const und_data *data, data_statistics *out, und_arena *arena)
{
    size_t uncapped_shard_count = data->count / SHARD_ROWS + 1;
    row_sum_job job = {
        .data = data,
        .shard_count = und_smaller(uncapped_shard_count, MAX_SHARDS),
        .center = out->mean,
        .stride = data->dim + UND_LANES,
    };
    job.sums = und_alloc(arena, job.shard_count * job.stride, sizeof(double));
    job.squares = und_alloc(arena, job.shard_count * job.stride, sizeof(double));
    job.example = und_take(arena, job.shard_count * job.stride, sizeof(double));
    data->read(data->self, 0, nullptr, out->mean);
    und_parallel_for(job.shard_count, sum_shard, &job);

    for (size_t i = 0; i < data->dim; i++) {
        double sum = 0;
        double squares = 0;
        for (size_t shard = 0; shard < job.shard_count; shard++) {
            sum += job.sums[shard * job.stride + i];
            squares += job.squares[shard * job.stride + i];
        }
        double offset = sum / (double)data->count;
        out->mean[i] += offset;
        out->variance[i] = fmax(0, squares / (double)data->count - offset * offset);
    }
}

/* Uses evenly spaced rows. Variance that they do not account for, as when they miss an outlier, is
 * assumed to lie along the principal direction. */
static double compute_row_variance_bound(const und_data *data, const data_statistics *moments,
                                         und_arena *arena)
{
    const size_t dim = data->dim;
    size_t count = SUBSAMPLE_VALUE_COUNT / (dim + UND_LANES) + MIN_SUBSAMPLE_ROWS;
    count = und_smaller(count, data->count);
    double *rows = und_take(arena, count * dim, sizeof *rows);
    double *residual_variance = und_copy(arena, moments->variance, dim, sizeof *residual_variance);
    const double weight = 1 / sqrt((double)count);
    for (size_t k = 0; k < count; k++) {
        double *row = rows + k * dim;
        data->read(data->self, k * data->count / count, nullptr, row);
        for (size_t i = 0; i < dim; i++) {
            row[i] = weight * (row[i] - moments->mean[i]);
            residual_variance[i] -= row[i] * row[i];
        }
    }

    double bound = compute_eigenvalue_bound(count, dim, rows, arena);
    double trace = 0;
    for (size_t i = 0; i < dim; i++) {
        bound += fmax(0, residual_variance[i]);
        trace += moments->variance[i];
    }
    return fmin(bound, trace);
}

static void compute_row_statistics(const und_data *data, data_statistics *out, und_arena *arena)
{
    if (data->mean && data->variance) {
        memcpy(out->mean, data->mean, data->dim * sizeof *out->mean);
        memcpy(out->variance, data->variance, data->dim * sizeof *out->variance);
    } else {
        compute_row_moments(data, out, arena);
    }
    double max_variance = compute_row_variance_bound(data, out, arena);
    for (size_t i = 0; i < data->dim; i++) {
        double dequantization_variance = und_data_get_dequantization_variance(data, i);
        out->variance[i] += dequantization_variance;
        out->max_variance = fmax(out->max_variance, max_variance + dequantization_variance);
    }
}

static double find_min_scale(const und_mixture *mixture)
{
    double variance = INFINITY;
    for (size_t i = 0; i < mixture->count * mixture->dim; i++)
        variance = fmin(variance, mixture->variances[i]);
    return sqrt(variance);
}

void und_data_compute_statistics(und_data *data, und_arena *arena)
{
    bool from_mixture = data->mixture && !data->count;
    if (from_mixture && data->smallest_scale == 0)
        data->smallest_scale = find_min_scale(data->mixture);
    if (data->mean && data->variance && data->largest_scale > 0)
        return;

    data_statistics statistics = {
        .mean = und_alloc(arena, data->dim, sizeof(double)),
        .variance = und_alloc(arena, data->dim, sizeof(double)),
    };
    und_arena *scratch = und_arena_new();
    if (from_mixture) {
        compute_mixture_statistics(data->mixture, &statistics, scratch);
    } else if (data->read || data->draw) {
        und_data rows = und_data_get_representative_rows(data, scratch);
        compute_row_statistics(&rows, &statistics, scratch);
    } else { /* a dry run, before the stage that supplies the rows has run */
        und_fill(data->dim, 1, statistics.variance);
    }
    und_arena_free(scratch);

    data->mean = data->mean ? data->mean : statistics.mean;
    data->variance = data->variance ? data->variance : statistics.variance;
    if (data->largest_scale == 0) /* a point mass has no length scale */
        data->largest_scale = statistics.max_variance > 0 ? sqrt(statistics.max_variance) : 1;
}
