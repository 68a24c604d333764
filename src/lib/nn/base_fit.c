/* Selects and fits the base of a network. */
#include "lib/nn/base.h"

#include <undiffuse/mixture_fit.h>
#include <undiffuse/parameterization.h>

#include <math.h>

/* A generator of up to this dimension keeps the diagonal base: with unlimited examples and a wider
 * backbone than state, the backbone learns the whole score. */
enum { MAX_DIAGONAL_GENERATOR_DIM = 16, MIN_FITTED_ROWS = 20 };
/* A column is discrete if it has few distinct values, or levels, that are repeated often. */
enum { MAX_LEVELS = 10, MIN_ROWS_PER_LEVEL = 10 };
/* A mixture cannot have a component for every combination of more discrete columns than this. */
enum { MAX_JOINT_DISCRETE_COLUMNS = 6 };
enum { ITERATIONS_PER_ROW = 2, MIN_ITERATIONS = 2000, MAX_ITERATIONS = 6000 };
/* The weight, in rows, of a broad component that covers a level that no training row has. */
static constexpr double unseen_level_weight = 0.1;

static const char *const base_names[] = {"diagonal", "gaussian", "mixture", nullptr};

const und_param und_base_params[] = {
    {.key = "base",
     .type = UND_CHOICE,
     .choices = base_names,
     .help = "the closed-form denoiser that the network corrects; by default mixture for a table, "
             "which cross-validation may reduce to one Gaussian, and diagonal for images and "
             "low-dimensional generators"},
    {},
};

static size_t count_block_values(size_t dim, size_t count, size_t axis_count)
{
    return UND_BASE_HEADER_SIZE + dim + count * (1 + (2 + axis_count) * dim);
}

static bool should_fit_by_default(const und_data *data)
{
    return !data->image.channels && (!data->count || data->count >= MIN_FITTED_ROWS) &&
           (!data->draw || data->dim > MAX_DIAGONAL_GENERATOR_DIM);
}

/* Sets the limits, which cover every split into continuous and discrete columns. */
static void plan_base(und_base *base, const und_setup *setup)
{
    und_setup dry_run = *setup;
    dry_run.rehearsal = true;
    const und_fit_rows rows = und_fit_rows_read(&dry_run, setup->arena);
    const bool is_mixture = base->kind == UND_MIXTURE_BASE;
    for (size_t dim = is_mixture ? 0 : rows.dim; dim <= rows.dim; dim++) {
        const size_t count = is_mixture ? und_mixture_fit_get_max_components(rows.count, dim) *
                                              und_mixture_fit_count_averaged(rows.count, dim)
                                        : 1;
        base->value_count = und_larger(
            base->value_count, count_block_values(dim, count, und_mixture_fit_get_max_rank(dim)) +
                                   (rows.dim - dim) * count_block_values(1, MAX_LEVELS + 1, 0));
        base->fit_bytes =
            fmax(base->fit_bytes, und_mixture_fit_estimate_bytes(rows.count, dim, count));
    }
}

bool und_network_select_base(und_network *network, int *kind, const und_setup *setup)
{
    const und_data *data = setup->data;
    const bool is_denoiser = und_network_get_output_kind(network) == UND_DENOISER_OUTPUT;
    if (*kind == UND_NO_CHOICE)
        *kind = is_denoiser && should_fit_by_default(data) ? UND_MIXTURE_BASE : UND_DIAGONAL_BASE;
    if (*kind == UND_DIAGONAL_BASE)
        return true;
    if (!is_denoiser)
        return und_refuse(setup, "base",
                          "base = %s requires a network that outputs a denoiser; remove `base`, or "
                          "set `output: velocity`",
                          base_names[*kind]);
    network->base = und_alloc(network->arena, 1, sizeof *network->base);
    network->base->kind = (und_base_kind)*kind;
    plan_base(network->base, setup);
    network->iterations =
        data->count ? und_smaller(und_larger(ITERATIONS_PER_ROW * data->count, MIN_ITERATIONS),
                                  MAX_ITERATIONS)
                    : MAX_ITERATIONS;
    return true;
}

static double *append_values(double *out, size_t count, const double *values)
{
    und_scale(count, 1, values, out);
    return out + count;
}

static double *append_block(double *out, const double *coordinates, const und_mixture *mixture)
{
    const size_t dim = mixture->dim, count = mixture->count;
    const size_t axis_count = mixture->axes ? und_mixture_get_axis_count(mixture) : 0;
    out = append_values(out, UND_BASE_HEADER_SIZE,
                        (double[]){(double)dim, (double)count, (double)axis_count});
    out = append_values(out, dim, coordinates);
    out = append_values(out, count, mixture->weights);
    out = append_values(out, count * dim, mixture->means);
    out = append_values(out, count * dim, mixture->variances);
    return append_values(out, count * axis_count * dim, mixture->axes);
}

/* If the column is discrete, appends a block with a narrow component at each level, and adds its
 * mean log-likelihood to *log_likelihood. */
static bool append_discrete_column(const und_fit_rows *rows, size_t column,
                                   const und_network *network, double **out, double *log_likelihood)
{
    double weights[MAX_LEVELS + 1] = {}, means[MAX_LEVELS + 1], variances[MAX_LEVELS + 1];
    const size_t max_count = und_smaller(rows->count / MIN_ROWS_PER_LEVEL, MAX_LEVELS);
    const double row_weight = 1 / ((double)rows->count + unseen_level_weight);
    size_t count = 0;
    for (size_t row = 0; row < rows->count; row++) {
        const double value = rows->values[row * rows->dim + column];
        size_t level = 0;
        while (level < count && means[level] != value)
            level++;
        if (level == max_count)
            return false;
        count = und_larger(count, level + 1);
        means[level] = value;
        weights[level] += row_weight;
    }
    for (size_t level = 0; level < count; level++) {
        variances[level] = rows->min_variance;
        *log_likelihood += weights[level] * log(weights[level] / sqrt(2 * M_PI * variances[level]));
    }
    weights[count] = unseen_level_weight * row_weight;
    means[count] = network->mean[column];
    variances[count] = pow(network->std[column], 2);
    const und_mixture mixture = {
        .dim = 1, .count = count + 1, .weights = weights, .means = means, .variances = variances};
    *out = append_block(*out, &(double){(double)column}, &mixture);
    return true;
}

/* Appends the mixture of the given columns, and returns its held-out log-likelihood. */
static double append_mixture(und_fit_rows rows, size_t dim, const double *columns,
                             und_base_kind kind, double *out, und_arena *arena)
{
    if (dim == 0)
        return 0;
    if (dim < rows.dim) {
        double *values = und_take(arena, rows.count * dim, sizeof *values);
        for (size_t i = 0; i < rows.count * dim; i++)
            values[i] = rows.values[i / dim * rows.dim + (size_t)columns[i % dim]];
        rows.values = values;
        rows.dim = dim;
    }
    double log_likelihood;
    und_mixture mixture = und_mixture_fit(&rows, kind == UND_MIXTURE_BASE ? UND_UNSET : 1, true,
                                          &log_likelihood, arena);
    const und_factor_model factors = mixture.count == 1 && mixture.rank
                                         ? und_factor_model_fit(&rows, &mixture, arena)
                                         : (und_factor_model){};
    if (factors.rank) {
        static const double factor_block_weight = 0;
        mixture.weights = &factor_block_weight;
        mixture.variances = factors.noise_variances;
        mixture.axes = factors.loadings;
        mixture.rank = factors.rank;
    }
    append_block(out, columns, &mixture);
    return log_likelihood;
}

/* Compares two candidates: independent discrete columns beside a mixture of the others, and one
 * mixture of all columns, which keeps their dependence. */
static const double *fit_blocks(const und_network *network, const und_fit_rows *rows,
                                und_arena *arena)
{
    const und_base *base = network->base;
    double *factored = und_alloc(arena, base->value_count, sizeof *factored), *end = factored;
    double *columns = und_take(arena, rows->dim, sizeof *columns), log_likelihood = 0;
    size_t dim = 0;
    for (size_t i = 0; i < rows->dim; i++)
        if (base->kind != UND_MIXTURE_BASE ||
            !append_discrete_column(rows, i, network, &end, &log_likelihood))
            columns[dim++] = (double)i;
    log_likelihood += append_mixture(*rows, dim, columns, base->kind, end, arena);
    if (dim == rows->dim || rows->dim - dim > MAX_JOINT_DISCRETE_COLUMNS)
        return factored;

    double *joint = und_alloc(arena, base->value_count, sizeof *joint);
    for (size_t i = 0; i < rows->dim; i++)
        columns[i] = (double)i;
    return append_mixture(*rows, rows->dim, columns, base->kind, joint, arena) > log_likelihood
               ? joint
               : factored;
}

bool und_network_fit_base(und_network *network, const und_setup *setup)
{
    if (!network->base || network->base->values)
        return true;
    und_arena *scratch = und_arena_new();
    const und_fit_rows rows = und_fit_rows_read(setup, scratch);
    const und_result fitted = {.count = network->base->value_count,
                               .values = fit_blocks(network, &rows, scratch)};
    const bool is_valid = und_network_load_base(network, &fitted, setup);
    und_arena_free(scratch);
    return is_valid || und_fail(setup->error, UND_FAILED,
                                "fitting base = %s gave non-finite parameters; standardize the "
                                "data, or set `base: diagonal`",
                                base_names[network->base->kind]);
}
