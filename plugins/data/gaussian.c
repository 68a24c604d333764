/* One Gaussian, in any dimension. */
#include "data/common/covariance_params.h"

#include <undiffuse/plugin.h>

static constexpr double zero = 0;
static constexpr double one = 1;

typedef struct gaussian {
    und_array mean, std, covariance;
    size_t dim;
    und_mixture distribution;
} gaussian;

static void draw_gaussian(const void *self, und_tile *tile, double *x)
{
    const gaussian *data = self;
    und_mixture_draw(&data->distribution, tile, UND_DRAW_DATA, x, nullptr);
}

/* A scalar broadcasts to any dimension. If `dim` is unset, the first list sets it. */
static bool resolve_dim(gaussian *self, const und_array *array, const char *key,
                        const und_setup *setup)
{
    if (array->rank == 0)
        return true;
    if (self->dim == UND_UNSET)
        self->dim = array->shape[0];
    return array->shape[0] == self->dim ||
           und_refuse(setup, key, "%s has length %zu, but the Gaussian's dimension is %zu", key,
                      array->shape[0], self->dim);
}

static bool check_shapes(gaussian *self, const und_setup *setup)
{
    const und_array *covariance = &self->covariance;
    if (self->std.count && covariance->count)
        return und_refuse(setup, "covariance",
                          "std and covariance are mutually exclusive; remove one of them");
    if (self->mean.rank > 1)
        return und_refuse(setup, "mean",
                          "mean must be a number or a list of numbers, but has rank %zu; for "
                          "several Gaussians use `type: mixture`",
                          self->mean.rank);
    if (self->std.rank > 1)
        return und_refuse(setup, "std",
                          "std must be a number or a list of numbers, but has rank %zu; for a "
                          "matrix use `covariance`",
                          self->std.rank);
    if (covariance->count &&
        (covariance->rank != 2 || covariance->shape[0] != covariance->shape[1]))
        return und_refuse(setup, "covariance",
                          "covariance must be a square matrix, such as [[1, 0.5], [0.5, 1]], but "
                          "has rank %zu and %zu values",
                          covariance->rank, covariance->count);
    return resolve_dim(self, &self->mean, "mean", setup) &&
           resolve_dim(self, &self->std, "std", setup) &&
           resolve_dim(self, covariance, "covariance", setup);
}

static bool create_gaussian(void *fields, const und_setup *setup, und_data *data)
{
    gaussian *self = fields;
    if (!check_shapes(self, setup))
        return false;
    if (self->dim == UND_UNSET)
        self->dim = 1;
    if (!self->mean.count)
        self->mean = (und_array){.values = &zero, .count = 1};
    if (!self->std.count && !self->covariance.count)
        self->std = (und_array){.values = &one, .count = 1};

    double *mean = und_take(setup->arena, self->dim, sizeof *mean);
    for (size_t i = 0; i < self->dim; i++)
        mean[i] = self->mean.values[self->mean.rank ? i : 0];
    self->distribution =
        (und_mixture){.dim = self->dim, .count = 1, .weights = &one, .means = mean};
    if (self->std.count)
        set_diagonal_variances(&self->distribution, self->std.values, 0, self->std.rank ? 1 : 0,
                               setup->arena);
    else if (!set_covariances(&self->distribution, &self->covariance, "covariance", setup))
        return false;

    data->dim = self->dim;
    data->draw = draw_gaussian;
    data->mixture = &self->distribution;
    return true;
}

static const und_param gaussian_params[] = {
    {.key = "mean",
     .type = UND_REALS,
     .offset = offsetof(gaussian, mean),
     .help = "one number, or one for each coordinate; 0 by default"},
    {.key = "std",
     .type = UND_REALS,
     .offset = offsetof(gaussian, std),
     .bounds = UND_NON_NEGATIVE,
     .help = "the standard deviation: one number, or one for each coordinate; 1 by default"},
    {.key = "covariance",
     .type = UND_REALS,
     .offset = offsetof(gaussian, covariance),
     .help = "a full covariance matrix, instead of std"},
    {.key = "dim",
     .type = UND_COUNT,
     .offset = offsetof(gaussian, dim),
     .bounds = UND_POSITIVE,
     .max = UND_MAX_DIM,
     .help = "the dimension; by default the length of the lists given, or else 1"},
    {},
};

const und_plugin undiffuse_plugin = {
    .abi_version = UND_ABI_VERSION,
    .kind = UND_DATA,
    .name = "gaussian",
    .summary = "one Gaussian, in any dimension",
    .params = gaussian_params,
    .size = sizeof(gaussian),
    .create.data = create_gaussian,
};
