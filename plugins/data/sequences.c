/* A weighted list of sequences of symbols. */
#include <undiffuse/categorical.h>
#include <undiffuse/plugin.h>

#include <math.h>

typedef struct sequences {
    und_array values, weights;
    size_t symbol_count, count, length;
    uint16_t *symbols; /* [count][length] */
    const und_symbol_distribution *distribution;
} sequences;

static void draw_sequences(const void *self, und_tile *tile, double *x)
{
    und_finite_set_draw(((const sequences *)self)->distribution, tile, x);
}

static int32_t read_sequence(const void *fields, size_t row, const und_noise *, double *x)
{
    const sequences *self = fields;
    for (size_t i = 0; i < self->length; i++)
        x[i] = self->symbols[row % self->count * self->length + i];
    return UND_NO_LABEL;
}

static bool read_symbols(sequences *self, const und_setup *setup)
{
    const size_t limit = self->symbol_count == UND_UNSET ? UND_MAX_SYMBOLS : self->symbol_count;
    size_t largest = 1;
    self->symbols = und_take(setup->arena, self->values.count, sizeof *self->symbols);
    for (size_t i = 0; i < self->values.count; i++) {
        const double value = self->values.values[i];
        if (!(value >= 0 && value < (double)limit && value == floor(value)))
            return und_refuse(setup, "values",
                              "values[%zu][%zu] = %g is not a symbol; use integers from 0 to %zu, "
                              "or change `symbols`",
                              i / self->length, i % self->length, value, limit - 1);
        self->symbols[i] = (uint16_t)value;
        largest = und_larger(largest, self->symbols[i]);
    }
    if (self->symbol_count == UND_UNSET)
        self->symbol_count = largest + 1;
    return true;
}

static bool check_weights(const sequences *self, const und_setup *setup)
{
    double total = 0;
    for (size_t n = 0; n < self->weights.count; n++)
        total += self->weights.values[n];
    return !self->weights.count ||
           (self->weights.count == self->count && total > 0 && isfinite(total)) ||
           und_refuse(setup, "weights",
                      "weights has %zu values with the sum %g; give one for each of the %zu "
                      "sequences, with a positive sum",
                      self->weights.count, total, self->count);
}

static bool create_sequences(void *fields, const und_setup *setup, und_data *data)
{
    sequences *self = fields;
    if (self->values.rank > 2 || !self->values.count)
        return und_refuse(setup, "values",
                          "values must list sequences, such as [[0, 1, 2], [2, 1, 0]], but has "
                          "rank %zu and %zu values",
                          self->values.rank, self->values.count);
    self->length = self->values.rank == 2 ? self->values.shape[1] : 1;
    self->count = self->values.count / self->length;
    if (!read_symbols(self, setup) || !check_weights(self, setup) ||
        !und_check_memory((double)self->length * (double)self->symbol_count * sizeof(double),
                          "the marginals (length x symbols)", setup->error))
        return false;
    self->distribution = und_finite_set_create(
        &(und_sequence_list){.count = self->count,
                             .dim = self->length,
                             .symbol_count = self->symbol_count,
                             .symbols = self->symbols,
                             .weights = self->weights.count ? self->weights.values : nullptr},
        setup->arena);
    data->dim = self->length;
    data->symbol_count = self->symbol_count;
    data->draw = draw_sequences;
    if (!self->weights.count) { /* rows, so that `start` and `observed` read them in order */
        data->count = self->count;
        data->read = read_sequence;
    }
    und_data_set_symbol_distribution(data, self->distribution, setup->arena);
    return true;
}

static const und_param sequences_params[] = {
    {.key = "values",
     .type = UND_REALS,
     .offset = offsetof(sequences, values),
     .required = true,
     .help = "a list of sequences of one length; a flat list gives sequences of length 1"},
    {.key = "weights",
     .type = UND_REALS,
     .offset = offsetof(sequences, weights),
     .bounds = UND_NON_NEGATIVE,
     .help = "the relative probability of each sequence; by default equal"},
    {.key = "symbols",
     .type = UND_COUNT,
     .offset = offsetof(sequences, symbol_count),
     .bounds = UND_POSITIVE,
     .max = UND_MAX_SYMBOLS,
     .help = "the number of symbols; by default the largest value plus 1"},
    {},
};

const und_plugin undiffuse_plugin = {
    .abi_version = UND_ABI_VERSION,
    .kind = UND_DATA,
    .name = "sequences",
    .summary = "a weighted list of sequences of symbols",
    .params = sequences_params,
    .size = sizeof(sequences),
    .create.data = create_sequences,
};
