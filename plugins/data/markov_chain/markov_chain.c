/* Sequences from a Markov chain: sampling, entropy and log-probability. */
#include "data/markov_chain/markov_chain.h"

#include <undiffuse/plugin.h>

#include <math.h>

static void draw_sequences(const void *fields, und_tile *tile, double *x)
{
    const markov_chain *self = fields;
    const size_t symbol_count = self->symbol_count;
    const size_t width = tile->width;
    und_draw_precise_uniforms(tile, UND_DRAW_DATA, self->length, x);
    for (size_t i = 0; i < self->length * width; i++) {
        const size_t previous = i < width ? symbol_count : (size_t)x[i - width];
        x[i] = (double)und_search_cumulative(symbol_count,
                                             self->cumulative_rows + previous * symbol_count, x[i]);
    }
}

static void compute_log_probability(const void *fields, const und_tile *tile, const double *x,
                                    double *out)
{
    const markov_chain *self = fields;
    const size_t symbol_count = self->symbol_count;
    und_fill(tile->width, 0, out);
    for (size_t site = 0; site < self->length; site++, x += tile->width)
        for (size_t lane = 0; lane < tile->width; lane++) {
            const size_t previous = site ? (size_t)(x - tile->width)[lane] : symbol_count;
            const size_t symbol = (size_t)x[lane];
            out[lane] += symbol < symbol_count ? self->log_rows[previous * symbol_count + symbol]
                                               : -INFINITY;
        }
}

static bool create_model(const void *self, const und_setup *setup, und_model *model)
{
    (und_has_mask_symbol(setup->process) ? create_neighbor_model
                                         : create_forward_backward_model)(self, setup, model);
    return true;
}

static bool check_shapes(const markov_chain *self, const und_setup *setup)
{
    const und_array *transition = &self->transition_values;
    const size_t symbol_count = transition->shape[0];
    if (transition->rank != 2 || transition->shape[1] != symbol_count || symbol_count < 2)
        return und_refuse(setup, "transition",
                          "transition must be a square matrix with at least 2 rows, such as "
                          "[[0.9, 0.1], [0.1, 0.9]], but has rank %zu and %zu values",
                          transition->rank, transition->count);
    const und_array *initial = &self->initial_values;
    if (initial->count && (initial->rank != 1 || initial->count != symbol_count))
        return und_refuse(setup, "initial",
                          "initial has %zu values, but transition has %zu symbols; list one "
                          "probability for each symbol",
                          initial->count, symbol_count);
    return und_check_memory((double)self->length * (double)symbol_count * sizeof(double),
                            "the chain's marginals (length x symbols)", setup->error);
}

/* Sums may differ from 1 by the rounding of probabilities that are written with few digits. */
static bool normalize_rows(markov_chain *self, const und_setup *setup)
{
    const double tolerance = 2e-3;
    const size_t symbol_count = self->symbol_count;
    for (size_t row = 0; row <= symbol_count; row++) {
        const bool is_initial = row == symbol_count;
        /* NOLINTBEGIN(clang-analyzer-core.NullPointerArithm): transition is required */
        const double *values = is_initial ? self->initial_values.values
                                          : self->transition_values.values + row * symbol_count;
        /* NOLINTEND(clang-analyzer-core.NullPointerArithm) */
        double *probabilities = self->rows + row * symbol_count;
        double sum = 0;
        for (size_t k = 0; k < symbol_count; k++)
            sum += probabilities[k] = values ? values[k] : 1 / (double)symbol_count;
        if (!(fabs(sum - 1) <= tolerance))
            return und_refuse(
                setup, is_initial ? "initial" : "transition",
                "%s sums to %g; make its probabilities sum to 1",
                is_initial ? "initial"
                           : und_format(setup->arena, "the row of transition for symbol %zu", row),
                sum);
        double cumulative = 0;
        for (size_t k = 0; k < symbol_count; k++) {
            probabilities[k] /= sum;
            self->cumulative_rows[row * symbol_count + k] = cumulative += probabilities[k];
            self->log_rows[row * symbol_count + k] = log(probabilities[k]);
        }
    }
    return true;
}

static void compute_marginals_and_entropy(markov_chain *self, und_arena *arena)
{
    const size_t symbol_count = self->symbol_count;
    double *row_entropies = und_alloc(arena, symbol_count + 1, sizeof *row_entropies);
    for (size_t i = 0; i < (symbol_count + 1) * symbol_count; i++)
        if (self->rows[i] > 0)
            row_entropies[i / symbol_count] -= self->rows[i] * self->log_rows[i];
    double *marginals = und_alloc(arena, self->length * symbol_count, sizeof *marginals);
    und_scale(symbol_count, 1, self->rows + symbol_count * symbol_count, marginals);
    self->distribution.marginals = marginals;
    self->distribution.entropy = row_entropies[symbol_count];
    for (size_t site = 1; site < self->length; site++, marginals += symbol_count) {
        double *next = marginals + symbol_count;
        for (size_t k = 0; k < symbol_count; k++) {
            self->distribution.entropy += marginals[k] * row_entropies[k];
            und_combine2(symbol_count, 1, next, marginals[k], self->rows + k * symbol_count, next);
        }
    }
}

static bool create_markov_chain(void *fields, const und_setup *setup, und_data *data)
{
    markov_chain *self = fields;
    if (!check_shapes(self, setup))
        return false;
    const size_t symbol_count = self->symbol_count = self->transition_values.shape[0];
    const size_t size = (symbol_count + 1) * symbol_count;
    self->rows = und_take(setup->arena, size, sizeof(double));
    self->cumulative_rows = und_take(setup->arena, size, sizeof(double));
    self->log_rows = und_take(setup->arena, size, sizeof(double));
    if (!normalize_rows(self, setup))
        return false;
    self->distribution =
        (und_symbol_distribution){.self = self,
                                  .transition = self->rows,
                                  .compute_log_probability = compute_log_probability,
                                  .create_model = create_model};
    compute_marginals_and_entropy(self, setup->arena);

    data->dim = self->length;
    data->symbol_count = symbol_count;
    data->draw = draw_sequences;
    und_data_set_symbol_distribution(data, &self->distribution, setup->arena);
    return true;
}

static const und_param markov_chain_params[] = {
    {.key = "transition",
     .type = UND_REALS,
     .offset = offsetof(markov_chain, transition_values),
     .required = true,
     .bounds = UND_NON_NEGATIVE,
     .help = "a square matrix whose row j is the distribution of the symbol after j"},
    {.key = "initial",
     .type = UND_REALS,
     .offset = offsetof(markov_chain, initial_values),
     .bounds = UND_NON_NEGATIVE,
     .help = "the distribution of the first symbol; by default uniform"},
    {.key = "length",
     .type = UND_COUNT,
     .offset = offsetof(markov_chain, length),
     .fallback = "16",
     .bounds = UND_POSITIVE,
     .max = UND_MAX_SEQUENCE_LENGTH,
     .help = "the number of symbols in a sequence"},
    {},
};

const und_plugin undiffuse_plugin = {
    .abi_version = UND_ABI_VERSION,
    .kind = UND_DATA,
    .name = "markov_chain",
    .summary = "sequences of symbols from a Markov chain",
    .params = markov_chain_params,
    .size = sizeof(markov_chain),
    .create.data = create_markov_chain,
};
