/* The Potts model on a periodic square lattice, with weight exp(coupling x equal bonds). For two
 * symbols it is the Ising model at inverse temperature coupling / 2.
 *
 * Sums over all configurations use a transfer matrix that adds one site at a time. For each
 * configuration of the first row, its state is the latest symbol in each column, encoded in base K
 * with column 0 as the least significant digit. */
#include <undiffuse/categorical.h>
#include <undiffuse/plugin.h>

#include <math.h>
#include <string.h>

enum { MAX_SIDE = 8, MAX_COUPLING = 8 };
/* Limits symbols^(2 side + 1) side^2, the multiplications of one evaluation. */
static constexpr double max_work = 1e7;

typedef struct potts {
    size_t side, symbol_count;
    double coupling;
    size_t site_count, state_count;
    size_t place_values[MAX_SIDE];
    uint8_t *digits;      /* [state_count][MAX_SIDE] */
    double bond_weight;   /* exp(coupling) */
    double *row_weights;  /* [state_count]: the bonds within the first row */
    double *side_weights; /* [side][state_count]: the horizontal bonds that a column completes */
    double *wrap_weights; /* [first row][last row]: the bonds between those rows */
    /* [first row][site_count - side + 1][state_count]: the weight of completing the lattice. */
    double *completions;
    double *cumulative_first_rows; /* [state_count] */
    double log_partition;
    und_symbol_distribution distribution;
} potts;

typedef struct potts_model {
    const potts *lattice;
    const und_process *process;
} potts_model;

typedef double lanes[UND_LANES];

static size_t get_message_count(const potts *self)
{
    return self->site_count - self->side + 1;
}

/* Moves a message across the vertical bonds of one column. They form the symmetric matrix of ones
 * plus (bond_weight - 1) I, so the same function serves both directions. */
UND_INLINE void apply_vertical_bonds(const potts *self, size_t column, const lanes *in, lanes *out)
{
    const size_t stride = self->place_values[column];
    for (size_t block = 0; block < self->state_count; block += stride * self->symbol_count)
        for (size_t state = block; state < block + stride; state++) {
            lanes sum = {};
            for (size_t k = 0; k < self->symbol_count; k++)
#pragma omp simd
                for (size_t lane = 0; lane < UND_LANES; lane++)
                    sum[lane] += in[state + k * stride][lane];
            for (size_t k = 0; k < self->symbol_count; k++)
#pragma omp simd
                for (size_t lane = 0; lane < UND_LANES; lane++)
                    out[state + k * stride][lane] =
                        sum[lane] + (self->bond_weight - 1) * in[state + k * stride][lane];
        }
}

/* Multiplies by the horizontal bonds and evidence[K] of the site that was added in `column`. */
UND_INLINE void apply_site_weights(const potts *self, size_t column, const lanes *evidence,
                                   lanes *message)
{
    for (size_t state = 0; state < self->state_count; state++) {
        const double weight = self->side_weights[column * self->state_count + state];
        const double *own = evidence[self->digits[state * MAX_SIDE + column]];
#pragma omp simd
        for (size_t lane = 0; lane < UND_LANES; lane++)
            message[state][lane] *= weight * own[lane];
    }
}

/* Adds the configurations with this first row to sums[site][K]. `evidence` is [site][K], and
 * `messages` has room for get_message_count + 1 messages. Unless it is nullptr, `completions`
 * receives lane 0 of the backward messages. */
UND_VECTORISED static void add_first_row(const potts *self, size_t first_row, const lanes *evidence,
                                         lanes *messages, lanes *sums, double *completions)
{
    const size_t count = self->symbol_count, states = self->state_count, side = self->side;
    const uint8_t *first_digits = self->digits + first_row * MAX_SIDE;
    lanes weight;
    bool is_possible = false;
    for (size_t lane = 0; lane < UND_LANES; lane++) {
        weight[lane] = self->row_weights[first_row];
        for (size_t column = 0; column < side; column++)
            weight[lane] *= evidence[column * count + first_digits[column]][lane];
        is_possible |= weight[lane] > 0;
    }
    if (!is_possible)
        return;
    memset(messages, 0, states * sizeof *messages);
    memcpy(messages[first_row], weight, sizeof weight);
    lanes *forward = messages;
    for (size_t site = side; site < self->site_count; site++, forward += states) {
        apply_vertical_bonds(self, site % side, forward, forward + states);
        apply_site_weights(self, site % side, evidence + site * count, forward + states);
    }
    lanes *backward = forward + states;
    for (size_t state = 0; state < states; state++)
        for (size_t lane = 0; lane < UND_LANES; lane++)
            backward[state][lane] = self->wrap_weights[first_row * states + state];
    for (size_t site = self->site_count - 1;; site--, forward -= states) {
        for (size_t state = 0; completions && state < states; state++)
            completions[(site + 1 - side) * states + state] = backward[state][0];
        if (site < side)
            break;
        const size_t column = site % side;
        for (size_t state = 0; state < states; state++) {
            double *sum = sums[site * count + self->digits[state * MAX_SIDE + column]];
#pragma omp simd
            for (size_t lane = 0; lane < UND_LANES; lane++)
                sum[lane] += forward[state][lane] * backward[state][lane];
        }
        apply_site_weights(self, column, evidence + site * count, backward);
        apply_vertical_bonds(self, column, backward, backward);
    }
    for (size_t column = 0; column < side; column++)
        for (size_t lane = 0; lane < UND_LANES; lane++)
            sums[column * count + first_digits[column]][lane] +=
                weight[lane] * backward[first_row][lane];
}

static void predict_symbols(const void *fields, const und_tile *tile, const und_symbol_query *query)
{
    const potts_model *model = fields;
    const potts *self = model->lattice;
    const size_t count = self->symbol_count, row_count = self->site_count * count;
    const und_symbol_evidence evidence =
        und_categorical_compute_evidence(model->process, tile, query);
    lanes *messages = und_take(tile->scratch, (get_message_count(self) + 1) * self->state_count,
                               sizeof *messages);
    lanes *factors = und_take(tile->scratch, row_count, sizeof *factors);
    lanes *sums = und_take(tile->scratch, row_count, sizeof *sums);
    for (size_t first = 0; first < tile->width; first += UND_LANES) {
        for (size_t row = 0; row < row_count; row++) {
            const size_t offset = row / count * tile->width + first;
            const double symbol = (double)(row % count);
            for (size_t lane = 0; lane < UND_LANES; lane++)
                factors[row][lane] =
                    evidence.symbol[offset + lane] == symbol ? 1 : evidence.mismatch[offset + lane];
        }
        memset(sums, 0, row_count * sizeof *sums);
        for (size_t first_row = 0; first_row < self->state_count; first_row++)
            add_first_row(self, first_row, factors, messages, sums, nullptr);
        und_categorical_store_posterior(count, tile, evidence, first, (double *)sums, query);
    }
}

static bool create_model(const void *fields, const und_setup *setup, und_model *model)
{
    model->self =
        und_copy(setup->arena, &(potts_model){fields, setup->process}, 1, sizeof(potts_model));
    model->predict_symbols = predict_symbols;
    return true;
}

static void draw_lattices(const void *fields, und_tile *tile, double *x)
{
    const potts *self = fields;
    const size_t states = self->state_count, side = self->side;
    double *cumulative = und_take(tile->scratch, self->symbol_count, sizeof *cumulative);
    und_draw_precise_uniforms(tile, UND_DRAW_DATA, self->site_count, x);
    for (size_t lane = 0; lane < tile->width; lane++) {
        size_t state = und_search_cumulative(states, self->cumulative_first_rows, x[lane]);
        const double *completions = self->completions + state * get_message_count(self) * states;
        for (size_t site = 0; site < self->site_count; site++) {
            const size_t column = site % side, stride = self->place_values[column];
            double *symbol = &x[site * tile->width + lane];
            if (site >= side) {
                const size_t above = self->digits[state * MAX_SIDE + column];
                double sum = 0;
                completions += states;
                state -= above * stride;
                for (size_t k = 0; k < self->symbol_count; k++)
                    cumulative[k] = sum +=
                        (k == above ? self->bond_weight : 1) *
                        self->side_weights[column * states + state + k * stride] *
                        completions[state + k * stride];
                state += stride * und_search_cumulative(self->symbol_count, cumulative, *symbol);
            }
            *symbol = self->digits[state * MAX_SIDE + column];
        }
    }
}

static void compute_log_probability(const void *fields, const und_tile *tile, const double *x,
                                    double *out)
{
    const potts *self = fields;
    const size_t side = self->side, width = tile->width;
    und_fill(width, -self->log_partition, out);
    for (size_t site = 0; site < self->site_count; site++) {
        const double *own = x + site * width;
        const double *right = x + (site - site % side + (site + 1) % side) * width;
        const double *below = x + (site + side) % self->site_count * width;
        for (size_t lane = 0; lane < width; lane++)
            out[lane] += self->coupling * ((own[lane] == right[lane]) + (own[lane] == below[lane]));
    }
}

static void build_weight_tables(potts *self, und_arena *arena)
{
    const size_t states = self->state_count, side = self->side;
    self->digits = und_alloc(arena, states, MAX_SIDE);
    self->row_weights = und_take(arena, states, sizeof(double));
    self->side_weights = und_take(arena, side * states, sizeof(double));
    self->wrap_weights = und_take(arena, states * states, sizeof(double));
    for (size_t state = 0; state < states; state++) {
        uint8_t *digits = self->digits + state * MAX_SIDE;
        self->row_weights[state] = 1;
        for (size_t column = 0; column < side; column++) {
            digits[column] = (uint8_t)(state / self->place_values[column] % self->symbol_count);
            const int bond_count = (column > 0 && digits[column] == digits[column - 1]) +
                                   (column + 1 == side && digits[column] == digits[0]);
            self->row_weights[state] *= self->side_weights[column * states + state] =
                exp(self->coupling * bond_count);
        }
    }
    for (size_t pair = 0; pair < states * states; pair++) {
        int bond_count = 0;
        for (size_t column = 0; column < side; column++)
            bond_count += self->digits[pair / states * MAX_SIDE + column] ==
                          self->digits[pair % states * MAX_SIDE + column];
        self->wrap_weights[pair] = exp(self->coupling * bond_count);
    }
}

/* By translation and rotation symmetry, every bond is equal with the same probability. */
static void compute_partition_function(potts *self, und_arena *arena)
{
    const size_t states = self->state_count, row_count = self->site_count * self->symbol_count;
    const size_t table_size = get_message_count(self) * states;
    lanes *messages = und_take(arena, table_size + states, sizeof *messages);
    lanes *evidence = und_take(arena, row_count, sizeof *evidence);
    lanes *sums = und_alloc(arena, row_count, sizeof *sums);
    und_fill(row_count * UND_LANES, 1, (double *)evidence);
    self->completions = und_take(arena, states * table_size, sizeof(double));
    self->cumulative_first_rows = und_take(arena, states, sizeof(double));
    double total = 0, equal_total = 0;
    for (size_t row = 0; row < states; row++) {
        add_first_row(self, row, evidence, messages, sums, self->completions + row * table_size);
        const double weight = self->row_weights[row] * self->completions[row * table_size + row];
        self->cumulative_first_rows[row] = total += weight;
        equal_total +=
            self->digits[row * MAX_SIDE] == self->digits[row * MAX_SIDE + 1] ? weight : 0;
    }
    self->log_partition = log(total);
    self->distribution.entropy =
        self->log_partition - self->coupling * 2 * (double)self->site_count * equal_total / total;
}

static bool create_potts(void *fields, const und_setup *setup, und_data *data)
{
    potts *self = fields;
    const double side = (double)self->side;
    /* The weights reach exp(2 coupling side^2), which must stay far from overflow. */
    const double max_coupling = fmin(MAX_COUPLING, 250 / (side * side));
    if (self->side < 2 || self->symbol_count < 2 ||
        pow((double)self->symbol_count, 2 * side + 1) * side * side > max_work)
        return und_refuse(setup, "side",
                          "side = %zu and symbols = %zu must be at least 2, with symbols^(2 side + "
                          "1) side^2 at most %g; the largest side is 8 for 2 symbols, 5 for 3 and "
                          "4 for 4",
                          self->side, self->symbol_count, max_work);
    if (isnan(self->coupling))
        self->coupling = log1p(sqrt((double)self->symbol_count));
    if (fabs(self->coupling) > max_coupling)
        return und_refuse(setup, "coupling", "coupling = %g must be within +-%g for side = %zu",
                          self->coupling, max_coupling, self->side);
    self->site_count = self->side * self->side;
    self->state_count = 1;
    for (size_t column = 0; column < self->side; column++) {
        self->place_values[column] = self->state_count;
        self->state_count *= self->symbol_count;
    }
    self->bond_weight = exp(self->coupling);
    double *marginals =
        und_take(setup->arena, self->site_count * self->symbol_count, sizeof(double));
    und_fill(self->site_count * self->symbol_count, 1 / (double)self->symbol_count, marginals);
    self->distribution =
        (und_symbol_distribution){.self = self,
                                  .marginals = marginals,
                                  .compute_log_probability = compute_log_probability,
                                  .create_model = create_model};
    build_weight_tables(self, setup->arena);
    compute_partition_function(self, setup->arena);
    data->dim = self->site_count;
    data->symbol_count = self->symbol_count;
    data->draw = draw_lattices;
    und_data_set_symbol_distribution(data, &self->distribution, setup->arena);
    return true;
}

static const und_param potts_params[] = {
    {.key = "side",
     .type = UND_COUNT,
     .offset = offsetof(potts, side),
     .fallback = "4",
     .max = MAX_SIDE,
     .help = "the number of sites along each side; a sequence lists the lattice row by row"},
    {.key = "symbols",
     .type = UND_COUNT,
     .offset = offsetof(potts, symbol_count),
     .fallback = "2",
     .help = "the number of states of a site; 2 is the Ising model"},
    {.key = "coupling",
     .type = UND_REAL,
     .offset = offsetof(potts, coupling),
     .help = "the log-weight of a bond between equal symbols; by default the critical value, "
             "ln(1 + sqrt(symbols))"},
    {},
};

const und_plugin undiffuse_plugin = {
    .abi_version = UND_ABI_VERSION,
    .kind = UND_DATA,
    .name = "potts",
    .summary = "the Potts or Ising model on a small periodic lattice",
    .params = potts_params,
    .size = sizeof(potts),
    .create.data = create_potts,
};
