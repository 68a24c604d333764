/* The unbiased squared maximum mean discrepancy (Gretton et al. 2012), averaged over blocks so that
 * the cost is linear and the standard error is that of a mean (Zaremba et al. 2013). The kernel is
 * the mean of three Gaussians with bandwidths 1, 1/4 and 1/16 of `bandwidth`, to detect both
 * coarse and fine differences. */
#include <undiffuse/plugin.h>

#include <math.h>
#include <undiffuse/vector_math.h>

enum { MAX_BLOCK_SIZE = 128, SQUARINGS_PER_BANDWIDTH = 4, BANDWIDTH_COUNT = 3 };

typedef struct mmd_job {
    double bandwidth;
    const und_target_distribution *target;
    und_sample reference, sample;
    double rate; /* the widest kernel is exp(-rate |x - y|^2) */
    size_t block_size;
    double *block_estimates;
} mmd_job;

UND_INLINE double evaluate_kernel(double exponent)
{
    double term = und_exp(exponent);
    double sum = term;
    for (int bandwidth = 1; bandwidth < BANDWIDTH_COUNT; bandwidth++) {
        for (int i = 0; i < SQUARINGS_PER_BANDWIDTH; i++)
            term *= term;
        term = term > 0x1p-60 ? term : 0; /* avoids slow subnormal arithmetic */
        sum += term;
    }
    return sum / BANDWIDTH_COUNT;
}

/* The kernel's mean over pairs of distinct indices. x and y are [dim][MAX_BLOCK_SIZE]. */
UND_VECTORISED static double compute_mean_kernel(const mmd_job *self, const double *x,
                                                 const double *y)
{
    const size_t count = self->block_size;
    const double rate = self->rate;
    double sums[MAX_BLOCK_SIZE] = {};
    for (size_t x_index = 0; x_index < count; x_index++) {
        double squared_distances[MAX_BLOCK_SIZE] = {};
        for (size_t row = 0; row < self->sample.dim * MAX_BLOCK_SIZE; row += MAX_BLOCK_SIZE)
            for (size_t lane = 0; lane < MAX_BLOCK_SIZE; lane++)
                squared_distances[lane] +=
                    (x[row + x_index] - y[row + lane]) * (x[row + x_index] - y[row + lane]);
        double sum_without_diagonal = sums[x_index];
        for (size_t lane = 0; lane < MAX_BLOCK_SIZE; lane++) {
            double exponent = -rate * squared_distances[lane];
            sums[lane] += evaluate_kernel(exponent > -40 ? exponent : -40);
        }
        sums[x_index] = sum_without_diagonal;
    }
    double total = 0;
    for (size_t lane = 0; lane < count; lane++)
        total += sums[lane];
    return total / (count * (count - 1.0));
}

static void measure_block(void *context, size_t block_index)
{
    const mmd_job *self = context;
    und_arena *scratch = und_arena_new();
    double *x = und_take(scratch, self->sample.dim * MAX_BLOCK_SIZE, sizeof *x);
    double *y = und_take(scratch, self->sample.dim * MAX_BLOCK_SIZE, sizeof *y);
    und_sample_load_tile(self->sample, block_index * self->block_size, MAX_BLOCK_SIZE, x);
    und_sample_load_tile(self->reference, block_index * self->block_size, MAX_BLOCK_SIZE, y);
    self->block_estimates[block_index] = compute_mean_kernel(self, x, x) +
                                         compute_mean_kernel(self, y, y) -
                                         2 * compute_mean_kernel(self, x, y);
    und_arena_free(scratch);
}

static double compute_kernel_rate(const mmd_job *self)
{
    if (!isnan(self->bandwidth))
        return 0.5 / (self->bandwidth * self->bandwidth);
    double variance = 0;
    for (size_t i = 0; i < self->target->setup->data->dim; i++)
        variance += self->target->compute_variance(self->target, i);
    return variance > 0 ? 0.5 / variance : 1;
}

static bool prepare_mmd(void *fields)
{
    mmd_job *self = fields;
    const und_target_distribution *target = self->target;
    self->rate = compute_kernel_rate(self);
    self->reference = und_target_draw_sample(target, target->count, "reference");
    self->block_size =
        (size_t)fmax(2, fmin(MAX_BLOCK_SIZE, (double)target->count / UND_BATCH_COUNT));
    self->block_estimates =
        und_take(target->setup->arena, target->count / self->block_size, sizeof(double));
    return true;
}

static bool measure_mmd(const void *self, und_sample sample, und_estimate *out)
{
    mmd_job job = *(const mmd_job *)self;
    const size_t count = sample.count / job.block_size;
    job.sample = sample;
    und_parallel_for(count, measure_block, &job);
    und_moments moments = {};
    und_moments_add(&moments, job.block_estimates, count);
    *out = und_moments_get_mean(&moments);
    return true;
}

static bool create_metric(void *fields, const und_setup *setup, und_metric *metric)
{
    mmd_job *self = fields;
    self->target = setup->target;
    if (self->target->count < 2)
        return und_refuse(
            setup, nullptr,
            "metric mmd needs at least two particles, but has %zu; increase `particles`",
            self->target->count);
    metric->long_name = "squared maximum mean discrepancy";
    metric->is_distance = true;
    metric->prepare = prepare_mmd;
    metric->measure = measure_mmd;
    return true;
}

static const und_param params[] = {
    {.key = "bandwidth",
     .type = UND_REAL,
     .bounds = UND_POSITIVE,
     .offset = offsetof(mmd_job, bandwidth),
     .help = "the standard deviation of the widest kernel, in the data's units; by default the "
             "square root of the target's total variance"},
    {},
};

const und_plugin undiffuse_plugin = {
    .abi_version = UND_ABI_VERSION,
    .kind = UND_METRIC,
    .name = "mmd",
    .summary = "the unbiased squared maximum mean discrepancy, with Gaussian kernels",
    .params = params,
    .size = sizeof(mmd_job),
    .create.metric = create_metric,
};
