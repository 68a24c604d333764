/* A mixture of Gaussians. An example's label is its component. */
#include "data/common/covariance_params.h"

#include <undiffuse/plugin.h>

typedef struct mixture {
    und_array means, std, covariances, weights;
    size_t dim;
    und_mixture distribution;
} mixture;

static void draw_mixture(const void *self, und_tile *tile, double *x)
{
    const mixture *data = self;
    und_mixture_draw(&data->distribution, tile, UND_DRAW_DATA, x, tile->label);
}

static bool read_weights(mixture *self, const und_setup *setup)
{
    const size_t count = self->distribution.count;
    const und_array *specified = &self->weights;
    if (specified->count && (specified->rank > 1 || specified->count != count))
        return und_refuse(setup, "weights",
                          "weights must list one number for each of the %zu means, but has rank "
                          "%zu and %zu values",
                          count, specified->rank, specified->count);

    double *weights = und_take(setup->arena, count, sizeof *weights);
    double total = 0;
    for (size_t k = 0; k < count; k++) {
        weights[k] = specified->count ? specified->values[k] : 1;
        total += weights[k];
    }
    und_scale(count, 1 / total, weights, weights);
    self->distribution.weights = weights;
    return true;
}

/* A flat list is interpreted per component if its length matches, and otherwise per coordinate. */
static bool read_std(mixture *self, const und_setup *setup)
{
    static const double one = 1;
    if (!self->std.count)
        self->std = (und_array){.values = &one, .count = 1};

    const und_array *std = &self->std;
    und_mixture *distribution = &self->distribution;
    bool is_matrix = std->rank == 2 && std->shape[1] == distribution->dim;
    if (std->count == 1)
        set_diagonal_variances(distribution, std->values, 0, 0, setup->arena);
    else if (std->rank == 1 && std->count == distribution->count)
        set_diagonal_variances(distribution, std->values, 1, 0, setup->arena);
    else if ((std->rank == 1 || is_matrix) && std->count == distribution->dim)
        set_diagonal_variances(distribution, std->values, 0, 1, setup->arena);
    else if (is_matrix && std->shape[0] == distribution->count)
        set_diagonal_variances(distribution, std->values, distribution->dim, 1, setup->arena);
    else
        return und_refuse(
            setup, "std",
            "std must be one number, one for each of the %zu components, one for each of the %zu "
            "coordinates, or a matrix shaped like means, but has rank %zu and %zu values",
            distribution->count, distribution->dim, std->rank, std->count);
    return true;
}

static bool read_covariances(mixture *self, const und_setup *setup)
{
    const und_array *covariances = &self->covariances;
    const size_t dim = self->distribution.dim;
    if (self->std.count)
        return und_refuse(setup, "covariances",
                          "std and covariances are mutually exclusive; remove one of them");
    if (covariances->rank < 2 || covariances->shape[covariances->rank - 1] != dim ||
        covariances->shape[covariances->rank - 2] != dim ||
        (covariances->rank > 2 && covariances->shape[0] != self->distribution.count))
        return und_refuse(setup, "covariances",
                          "covariances must be one %zu by %zu matrix, or a list of %zu of them, "
                          "but has rank %zu and %zu values",
                          dim, dim, self->distribution.count, covariances->rank,
                          covariances->count);
    return set_covariances(&self->distribution, covariances, "covariances", setup);
}

/* With `dim`, each number of a flat list is a mean in every coordinate. */
static bool broadcast_means(mixture *self, const und_setup *setup)
{
    und_mixture *distribution = &self->distribution;
    if (self->dim == UND_UNSET || self->dim == distribution->dim)
        return true;
    if (self->means.rank == 2)
        return und_refuse(setup, "dim",
                          "dim = %zu, but each mean has %zu coordinates; remove `dim`", self->dim,
                          distribution->dim);
    if (!und_check_memory(2 * (double)distribution->count * (double)self->dim * sizeof(double),
                          "the mixture", setup->error))
        return false;
    double *means = und_take(setup->arena, distribution->count * self->dim, sizeof *means);
    for (size_t k = 0; k < distribution->count; k++)
        und_fill(self->dim, self->means.values[k], means + k * self->dim);
    distribution->dim = self->dim;
    distribution->means = means;
    return true;
}

static bool create_mixture(void *fields, const und_setup *setup, und_data *data)
{
    mixture *self = fields;
    const und_array *means = &self->means;
    if (means->rank != 1 && means->rank != 2)
        return und_refuse(
            setup, "means",
            "means must list the components' centers, such as [[-2, 0], [2, 0]], but has rank %zu",
            means->rank);
    self->distribution = (und_mixture){
        .count = means->shape[0],
        .dim = means->rank == 2 ? means->shape[1] : 1,
        .means = means->values,
    };
    if (!broadcast_means(self, setup))
        return false;

    data->dim = self->distribution.dim;
    data->classes = self->distribution.count;
    data->draw = draw_mixture;
    data->mixture = &self->distribution;
    return read_weights(self, setup) &&
           (self->covariances.count ? read_covariances(self, setup) : read_std(self, setup));
}

static const und_param mixture_params[] = {
    {.key = "means",
     .type = UND_REALS,
     .offset = offsetof(mixture, means),
     .required = true,
     .help = "a center for each component; a flat list gives a mixture in one dimension"},
    {.key = "std",
     .type = UND_REALS,
     .offset = offsetof(mixture, std),
     .bounds = UND_NON_NEGATIVE,
     .help = "one number, one for each component, [[one for each coordinate]], or a matrix shaped "
             "like means; 1 by default"},
    {.key = "covariances",
     .type = UND_REALS,
     .offset = offsetof(mixture, covariances),
     .help = "one covariance matrix, or one for each component, instead of std"},
    {.key = "weights",
     .type = UND_REALS,
     .offset = offsetof(mixture, weights),
     .bounds = UND_POSITIVE,
     .help = "the components' relative weights; equal by default"},
    {.key = "dim",
     .type = UND_COUNT,
     .offset = offsetof(mixture, dim),
     .bounds = UND_POSITIVE,
     .max = UND_MAX_DIM,
     .help = "the dimension, if means is a flat list: each number is repeated in every coordinate"},
    {},
};

const und_plugin undiffuse_plugin = {
    .abi_version = UND_ABI_VERSION,
    .kind = UND_DATA,
    .name = "mixture",
    .summary = "a mixture of Gaussians, labeled by component",
    .params = mixture_params,
    .size = sizeof(mixture),
    .create.data = create_mixture,
};
