/* The fraction of a sample in each mixture component, as the component's mean responsibility. For
 * an exact sample this equals the component's weight, however much the components overlap. */
#include <undiffuse/plugin.h>

#include <math.h>
#include <undiffuse/matrix.h>
#include <undiffuse/mixture.h>
#include <undiffuse/vector_math.h>

enum { TILE_WIDTH = 256 };
/* The standard deviation given to a point mass, relative to the data's scale, so that the nearest
 * point gets responsibility 1. */
static constexpr double point_mass_relative_std = 1e-6;

/* Sets out[TILE_WIDTH] to log(weight * density) of component k, up to a constant common to all
 * components. */
UND_VECTORISED static void compute_log_joint(const und_target_distribution *self, size_t k,
                                             const und_tile *tile, const double *x,
                                             double *restrict out)
{
    const und_data *data = self->setup->data;
    const und_mixture *mixture = data->mixture;
    const size_t dim = data->dim;
    const double alpha = self->at.alpha;
    und_mark mark = und_arena_mark(tile->scratch);
    double *offset = und_scratch(tile, dim);
    for (size_t i = 0; i < dim; i++)
        for (size_t lane = 0; lane < TILE_WIDTH; lane++)
            offset[i * TILE_WIDTH + lane] =
                x[i * TILE_WIDTH + lane] - alpha * mixture->means[k * dim + i];
    if (mixture->axes) {
        double *rotated = und_scratch(tile, dim);
        und_matrix_apply(dim, dim, mixture->axes + k * dim * dim, false, TILE_WIDTH, offset,
                         rotated);
        offset = rotated;
    }
    und_fill(TILE_WIDTH, log(mixture->weights[k]), out);
    for (size_t i = 0; i < dim; i++) {
        double variance =
            alpha * alpha * mixture->variances[k * dim + i] + self->at.sigma * self->at.sigma;
        variance =
            variance > 0
                ? variance
                : pow(point_mass_relative_std * (data->largest_scale > 0 ? data->largest_scale : 1),
                      2);
        const double log_std = log(variance) / 2;
        for (size_t lane = 0; lane < TILE_WIDTH; lane++)
            out[lane] -= log_std + offset[i * TILE_WIDTH + lane] * offset[i * TILE_WIDTH + lane] *
                                       (0.5 / variance);
    }
    und_arena_rewind(tile->scratch, mark);
}

UND_VECTORISED static void normalize_log_weights(size_t component_count, double *restrict weights)
{
    double max_log_weight[TILE_WIDTH];
    double sum[TILE_WIDTH] = {};
    und_fill(TILE_WIDTH, -INFINITY, max_log_weight);
    for (size_t row = 0; row < component_count * TILE_WIDTH; row += TILE_WIDTH)
        for (size_t lane = 0; lane < TILE_WIDTH; lane++)
            max_log_weight[lane] = weights[row + lane] > max_log_weight[lane]
                                       ? weights[row + lane]
                                       : max_log_weight[lane];
    for (size_t row = 0; row < component_count * TILE_WIDTH; row += TILE_WIDTH)
        for (size_t lane = 0; lane < TILE_WIDTH; lane++) {
            weights[row + lane] = und_exp(weights[row + lane] - max_log_weight[lane]);
            sum[lane] += weights[row + lane];
        }
    for (size_t row = 0; row < component_count * TILE_WIDTH; row += TILE_WIDTH)
        for (size_t lane = 0; lane < TILE_WIDTH; lane++)
            weights[row + lane] /= sum[lane];
}

static bool measure_mode_weights(const void *fields, und_sample sample, und_estimate *out)
{
    const und_target_distribution *self = fields;
    const und_data *data = self->setup->data;
    const size_t component_count = data->mixture->count;
    und_tile tile = und_tile_new(self->setup->arena, data->dim, TILE_WIDTH, self->key);
    und_moments *moments = und_alloc(tile.scratch, component_count, sizeof *moments);
    double *x = und_scratch(&tile, data->dim);
    double *weights = und_scratch(&tile, component_count);
    for (size_t first = 0; first < sample.count; first += TILE_WIDTH) {
        size_t active_lane_count = und_sample_load_tile(sample, first, TILE_WIDTH, x);
        und_data_to_working_scale(data, TILE_WIDTH, x, x);
        for (size_t k = 0; k < component_count; k++)
            compute_log_joint(self, k, &tile, x, weights + k * TILE_WIDTH);
        normalize_log_weights(component_count, weights);
        for (size_t k = 0; k < component_count; k++)
            und_moments_add(&moments[k], weights + k * TILE_WIDTH, active_lane_count);
    }
    for (size_t k = 0; k < component_count; k++)
        out[k] = und_moments_get_mean(&moments[k]);
    return true;
}

static bool create_metric(void *self, const und_setup *setup, und_metric *metric)
{
    const und_mixture *mixture = setup->data->mixture;
    if (!mixture || mixture->is_quadrature)
        return und_refuse(setup, nullptr,
                          "metric mode_weights needs data that is a mixture or points; use "
                          "sliced_wasserstein or mmd");
    *(und_target_distribution *)self = *setup->target;
    metric->long_name = "fraction of the sample in a component";
    metric->axis = (und_axis){
        .name = "mode", .units = "1", .long_name = "mixture component", .length = mixture->count};
    metric->exact = mixture->weights;
    metric->measure = measure_mode_weights;
    return true;
}

const und_plugin undiffuse_plugin = {
    .abi_version = UND_ABI_VERSION,
    .kind = UND_METRIC,
    .name = "mode_weights",
    .summary = "the fraction of the sample in each of a mixture's components",
    .size = sizeof(und_target_distribution),
    .create.metric = create_metric,
};
