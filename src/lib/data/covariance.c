#include "lib/data/sample.h"

#include <undiffuse/matrix.h>
#include <undiffuse/mixture.h>
#include <undiffuse/parallel.h>

/* Rows are processed in chunks and split into column panels, two of which fit in the cache. */
enum { CHUNK_ROWS = 256, MAX_PANEL_WIDTH = 4 * UND_LANES };

typedef struct covariance_job {
    size_t dim, row_count, panel_width, panel_count;
    double *panels; /* [panel_count][CHUNK_ROWS][panel_width], centered */
    double *sums;   /* [dim][dim], on and below the diagonal */
} covariance_job;

static void add_outer_product(size_t dim, double weight, const double *vector, double *matrix)
{
    for (size_t i = 0; i < dim; i++)
        und_combine2(i + 1, 1, matrix + i * dim, weight * vector[i], vector, matrix + i * dim);
}

static void add_mixture_covariance(const und_mixture *mixture, const double *mean,
                                   double *covariance, und_arena *scratch)
{
    const size_t dim = mixture->dim;
    double *offset = und_take(scratch, dim, sizeof *offset);
    for (size_t k = 0; k < mixture->count; k++) {
        und_combine2(dim, 1, mixture->means + k * dim, -1, mean, offset);
        add_outer_product(dim, mixture->weights[k], offset, covariance);
        for (size_t a = 0; a < dim; a++) {
            double variance = mixture->weights[k] * mixture->variances[k * dim + a];
            if (mixture->axes)
                add_outer_product(dim, variance, mixture->axes + (k * dim + a) * dim, covariance);
            else
                covariance[a * dim + a] += variance;
        }
    }
}

static void multiply_panel(void *context, size_t index)
{
    const covariance_job *job = context;
    const size_t width = job->panel_width;
    const size_t panel = job->panel_count - 1 - index; /* the longest jobs first */
    double block[MAX_PANEL_WIDTH * MAX_PANEL_WIDTH];
    for (size_t other_panel = 0; other_panel <= panel; other_panel++) {
        und_matrix_apply(width, job->row_count, job->panels + panel * CHUNK_ROWS * width, true,
                         width, job->panels + other_panel * CHUNK_ROWS * width, block);
        for (size_t a = 0, i = panel * width; a < width && i < job->dim; a++, i++)
            for (size_t b = 0, j = other_panel * width; b < width && j <= i; b++, j++)
                job->sums[i * job->dim + j] += block[a * width + b];
    }
}

static void compute_row_covariance(const und_data *data, const double *mean, double *covariance,
                                   und_arena *scratch)
{
    const size_t dim = data->dim;
    const size_t width = dim <= UND_LANES ? UND_LANES : MAX_PANEL_WIDTH;
    covariance_job job = {.dim = dim, .panel_width = width, .sums = covariance};
    job.panel_count = und_divide_up(dim, width);
    job.panels = und_alloc(scratch, job.panel_count * CHUNK_ROWS * width, sizeof(double));
    double *x = und_take(scratch, dim, sizeof *x);

    for (size_t first = 0; first < data->count; first += CHUNK_ROWS) {
        job.row_count = und_smaller(data->count - first, CHUNK_ROWS);
        for (size_t row = 0; row < job.row_count; row++) {
            data->read(data->self, first + row, nullptr, x);
            for (size_t i = 0; i < dim; i += width)
                und_combine2(und_smaller(dim - i, width), 1, x + i, -1, mean + i,
                             job.panels + i * CHUNK_ROWS + row * width);
        }
        und_parallel_for(job.panel_count, multiply_panel, &job);
    }
    und_scale(dim * dim, 1 / (double)data->count, covariance, covariance);
    for (size_t i = 0; i < dim; i++)
        covariance[i * dim + i] += und_data_get_dequantization_variance(data, i);
}

const double *und_data_covariance(const und_data *data, und_arena *arena)
{
    if (data->covariance)
        return data->covariance;

    const size_t dim = data->dim;
    double *covariance = und_alloc(arena, dim * dim, sizeof *covariance);
    und_arena *scratch = und_arena_new();
    if (data->mixture && !data->count) {
        add_mixture_covariance(data->mixture, data->mean, covariance, scratch);
    } else {
        und_data sample = und_data_get_representative_rows(data, scratch);
        compute_row_covariance(&sample, data->mean, covariance, scratch);
    }
    und_arena_free(scratch);

    for (size_t i = 0; i < dim; i++)
        for (size_t j = 0; j < i; j++)
            covariance[j * dim + i] = covariance[i * dim + j];
    return covariance;
}
