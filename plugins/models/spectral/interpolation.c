/* Evaluates model queries from the tables. In normalized coordinates,
 *
 *     score    = (signal grad psi - y) / radius
 *     denoiser = mean + data_std (signal y + noise^2 grad psi)
 */
#include "models/spectral/spline_table.h"

enum { MAX_AXES = UND_LATTICE_MAX_DIM, ORDER_COUNT = 3, BLOCK_SIZE = UND_LANES };

/* The factors that depend only on time. The output is
 * mean_coefficient mean + y_coefficient y + gradient_coefficient grad psi. */
typedef struct time_coefficients {
    const spline_table *table;
    normalized_coordinates coordinates;
    double chebyshev[TIME_TERM_COUNT];
    double alpha, mean_coefficient, y_coefficient, gradient_coefficient, log_scale;
    /* The fractional node index along each axis is (y - first_position) * inverse_spacing. */
    double first_position[MAX_AXES], inverse_spacing[MAX_AXES];
} time_coefficients;

/* Intermediate results of the table lookup for one block of lanes. */
typedef struct lookup_block {
    const time_coefficients *coefficients[BLOCK_SIZE];
    double y[MAX_AXES][BLOCK_SIZE];
    double overshoot[MAX_AXES][BLOCK_SIZE]; /* signed distance of y outside the lattice */
    double fraction[MAX_AXES][BLOCK_SIZE];
    size_t node[BLOCK_SIZE];
    double weights[MAX_AXES][ORDER_COUNT][SPLINE_TAP_COUNT][BLOCK_SIZE];
} lookup_block;

typedef struct derivatives {
    double value, gradient[MAX_AXES], hessian[MAX_AXES][MAX_AXES];
} derivatives;

typedef double time_terms __attribute__((vector_size(TIME_TERM_COUNT * sizeof(double))));

static const spline_table *find_table(const spline_table_set *self, double time_coordinate)
{
    size_t first = 0;
    for (size_t count = self->count; count > 1; count -= count / 2)
        first += self->tables[first + count / 2].time_span.lower <= time_coordinate ? count / 2 : 0;
    return &self->tables[first];
}

static void compute_time_coefficients(const spline_table_set *self, const und_tile *tile,
                                      const und_query *query, size_t lane, time_coefficients *out)
{
    const double alpha = tile->alpha[lane];
    const normalized_coordinates coordinates =
        compute_coordinates(self, tile->t[lane], alpha, tile->sigma[lane]);
    const spline_table *table = find_table(self, coordinates.time_coordinate);
    double u = 2 * (coordinates.time_coordinate - table->time_span.lower) /
                   und_span_length(table->time_span) -
               1;
    u = fmin(fmax(u, -1), 1);

    /* Below min_noise_level the score is held constant, and the denoiser uses the true sigma. */
    const double clean_weight = query->clean_weight[lane];
    const double added_variance =
        pow(coordinates.noise * coordinates.radius, 2) - pow(tile->sigma[lane], 2);
    const bool is_clamped = tile->sigma[lane] < alpha * self->min_noise_level;
    const double score_weight =
        query->score_weight[lane] - (is_clamped ? clean_weight * added_variance / alpha : 0);
    *out = (time_coefficients){
        .table = table,
        .coordinates = coordinates,
        .chebyshev = {1, u, 2 * u * u - 1, u * (4 * u * u - 3)},
        .alpha = alpha,
        .mean_coefficient = clean_weight,
        .y_coefficient =
            clean_weight * self->data_std * coordinates.signal - score_weight / coordinates.radius,
        .gradient_coefficient =
            clean_weight * self->data_std * coordinates.noise * coordinates.noise +
            score_weight * coordinates.signal / coordinates.radius,
        .log_scale = query->log_density ? tile->dim * log(coordinates.radius * sqrt(2 * M_PI)) : 0,
    };
    for (size_t axis = 0; axis < tile->dim; axis++) {
        out->first_position[axis] = und_lattice_position(&table->lattice, axis, 0);
        out->inverse_spacing[axis] = 1 / und_lattice_spacing(&table->lattice, axis);
    }
}

UND_INLINE void locate_nodes(const spline_table_set *self, size_t dim, size_t width,
                             const double *x, lookup_block *block)
{
    enum { TAPS_BEFORE = SPLINE_TAP_COUNT / 2 - 1, TAPS_AFTER = SPLINE_TAP_COUNT / 2 };
    for (size_t lane = 0; lane < BLOCK_SIZE; lane++) {
        const time_coefficients *coefficients = block->coefficients[lane];
        size_t node = 0;
        for (size_t axis = 0; axis < dim; axis++) {
            const int cells = (int)coefficients->table->lattice.cells[axis];
            double y = (x[axis * width + lane] - coefficients->alpha * self->mean[axis]) /
                       coefficients->coordinates.radius;
            double node_position =
                (y - coefficients->first_position[axis]) * coefficients->inverse_spacing[axis];
            double clamped =
                node_position > TAPS_BEFORE ? node_position : TAPS_BEFORE; /* also clamps NaN */
            clamped = clamped < cells - 1 - TAPS_AFTER ? clamped : cells - 1 - TAPS_AFTER;
            block->y[axis][lane] = y;
            block->overshoot[axis][lane] =
                node_position == clamped
                    ? 0
                    : (node_position - clamped) / coefficients->inverse_spacing[axis];
            block->fraction[axis][lane] = clamped - (int)clamped;
            node = node * cells + (int)clamped - TAPS_BEFORE;
        }
        block->node[lane] = node;
    }
}

/* Evaluates the B-spline basis and its derivatives up to `order`. `polynomials` holds the basis
 * coefficients times 120. */
UND_INLINE void compute_spline_weights(size_t order, const double *fraction,
                                       double (*weights)[SPLINE_TAP_COUNT][BLOCK_SIZE])
{
    static const double polynomials[SPLINE_TAP_COUNT][SPLINE_TAP_COUNT] = {
        {1, -5, 10, -10, 5, -1},    {26, -50, 20, 20, -20, 5}, {66, 0, -60, 0, 30, -10},
        {26, 50, 20, -20, -20, 10}, {1, 5, 10, 10, 5, -5},     {0, 0, 0, 0, 0, 1}};
#pragma GCC unroll 3
    for (size_t derivative = 0; derivative <= order; derivative++) {
#pragma GCC unroll 6
        for (size_t tap = 0; tap < SPLINE_TAP_COUNT; tap++) {
#pragma omp simd
            for (size_t lane = 0; lane < BLOCK_SIZE; lane++) {
                double sum = 0;
#pragma GCC unroll 6
                for (size_t power = SPLINE_TAP_COUNT; power-- > derivative;) {
                    double factor =
                        (derivative > 0 ? power : 1.0) * (derivative > 1 ? power - 1.0 : 1);
                    sum = sum * fraction[lane] + polynomials[tap][power] * factor / 120;
                }
                weights[derivative][tap][lane] = sum;
            }
        }
    }
}

/* sums[i][j][k]: derivatives of those orders along the last three axes, of which `dim` exist. */
UND_INLINE void contract_coefficients(size_t dim, size_t order, const lookup_block *block,
                                      size_t lane,
                                      time_terms sums[ORDER_COUNT][ORDER_COUNT][ORDER_COUNT])
{
    const spline_table *table = block->coefficients[lane]->table;
    const time_terms *corner = (const time_terms *)table->coefficients + block->node[lane];
    const size_t line_nodes = table->lattice.cells[dim - 1];
    const size_t plane_nodes = line_nodes * table->lattice.cells[1];
    for (size_t a = 0; a < (dim > 2 ? SPLINE_TAP_COUNT : 1); a++) {
        time_terms plane[ORDER_COUNT][ORDER_COUNT] = {{{}}};
        for (size_t b = 0; b < (dim > 1 ? SPLINE_TAP_COUNT : 1); b++) {
            const time_terms *line = corner + a * plane_nodes + b * line_nodes;
#pragma GCC unroll 3
            for (size_t k = 0; k <= order; k++) {
                time_terms sum = line[0] * block->weights[dim - 1][k][0][lane];
#pragma GCC unroll 6
                for (size_t c = 1; c < SPLINE_TAP_COUNT; c++)
                    sum += line[c] * block->weights[dim - 1][k][c][lane];
#pragma GCC unroll 3
                for (size_t j = 0; j <= (dim > 1) * (order - k); j++)
                    plane[j][k] += sum * (dim > 1 ? block->weights[dim - 2][j][b][lane] : 1);
            }
        }
#pragma GCC unroll 27
        for (size_t n = 0; n < ORDER_COUNT * ORDER_COUNT * ORDER_COUNT; n++) {
            const size_t i = n / (ORDER_COUNT * ORDER_COUNT), j = n / ORDER_COUNT % ORDER_COUNT,
                         k = n % ORDER_COUNT;
            if (i + j + k <= order)
                sums[i][j][k] += plane[j][k] * (dim > 2 ? block->weights[0][i][a][lane] : 1);
        }
    }
}

/* The derivative along the axes `a` and `b`, either of which may be `dim` for none. */
UND_INLINE double extract_derivative(size_t dim,
                                     time_terms sums[ORDER_COUNT][ORDER_COUNT][ORDER_COUNT],
                                     size_t a, size_t b, const time_coefficients *coefficients)
{
    size_t orders[MAX_AXES + 1] = {};
    orders[MAX_AXES - dim + a]++;
    orders[MAX_AXES - dim + b]++;
    const time_terms *sum = &sums[orders[0]][orders[1]][orders[2]];
    double value = 0;
    for (size_t term = 0; term < TIME_TERM_COUNT; term++)
        value += (*sum)[term] * coefficients->chebyshev[term];
    return value * (a < dim ? coefficients->inverse_spacing[a] : 1) *
           (b < dim ? coefficients->inverse_spacing[b] : 1);
}

/* Outside the lattice, psi is extrapolated as a parabola. */
UND_INLINE derivatives interpolate_psi(size_t dim, size_t order, const lookup_block *block,
                                       size_t lane)
{
    const time_coefficients *coefficients = block->coefficients[lane];
    time_terms sums[ORDER_COUNT][ORDER_COUNT][ORDER_COUNT] = {{{{}}}};
    contract_coefficients(dim, order, block, lane, sums);
    derivatives psi = {.value = extract_derivative(dim, sums, dim, dim, coefficients)};
#pragma GCC unroll 3
    for (size_t a = 0; a < dim; a++) {
        const double overshoot = block->overshoot[a][lane];
        const double curvature = coefficients->table->curvature[a];
        psi.gradient[a] =
            extract_derivative(dim, sums, a, dim, coefficients) - curvature * overshoot;
        psi.value += overshoot * (psi.gradient[a] + curvature * overshoot / 2);
#pragma GCC unroll 3
        for (size_t b = 0; b < (order - 1) * dim; b++)
            psi.hessian[b][a] = overshoot == 0 ? extract_derivative(dim, sums, a, b, coefficients)
                                : a == b       ? -curvature
                                               : 0;
    }
    return psi;
}

UND_INLINE void write_derivatives(size_t dim, size_t width, const und_query *query,
                                  const time_coefficients *coefficients, const derivatives *psi,
                                  size_t lane)
{
    double jacobian[MAX_AXES][MAX_AXES];
    double divergence = 0;
    for (size_t a = 0; a < dim; a++) {
        for (size_t b = 0; b < dim; b++)
            jacobian[a][b] = ((a == b ? coefficients->y_coefficient : 0) +
                              coefficients->gradient_coefficient * psi->hessian[a][b]) /
                             coefficients->coordinates.radius;
        divergence += jacobian[a][a];
    }
    if (query->divergence)
        query->divergence[lane] = divergence;
    for (size_t probe = 0; query->pullback && probe < query->probes; probe++) {
        for (size_t b = 0; b < dim; b++) {
            double sum = 0;
            for (size_t a = 0; a < dim; a++)
                sum += query->cotangent[(probe * dim + a) * width + lane] * jacobian[a][b];
            query->pullback[(probe * dim + b) * width + lane] = sum;
        }
    }
}

/* Called with a constant `dim` and `order`, so that every loop over them unrolls. */
UND_INLINE void evaluate_blocks(size_t dim, size_t order, const spline_table_set *self,
                                const und_tile *tile, const und_query *query,
                                const time_coefficients *lane_coefficients)
{
    const size_t width = tile->width;
    for (size_t first = 0; first < width; first += BLOCK_SIZE) {
        lookup_block block;
        for (size_t lane = 0; lane < BLOCK_SIZE; lane++)
            block.coefficients[lane] = &lane_coefficients[tile->shared_time ? 0 : first + lane];
        locate_nodes(self, dim, width, query->x + first, &block);
        for (size_t axis = 0; axis < dim; axis++)
            compute_spline_weights(order, block.fraction[axis], block.weights[axis]);
        for (size_t lane = 0; lane < BLOCK_SIZE; lane++) {
            const time_coefficients *coefficients = block.coefficients[lane];
            const derivatives psi = interpolate_psi(dim, order, &block, lane);
            double squared_norm = 0;
            for (size_t axis = 0; axis < dim; axis++) {
                double y = block.y[axis][lane];
                squared_norm += y * y;
                query->out[axis * width + first + lane] =
                    coefficients->mean_coefficient * self->mean[axis] +
                    coefficients->y_coefficient * y +
                    coefficients->gradient_coefficient * psi.gradient[axis];
            }
            if (order > 1 && query->log_density)
                query->log_density[first + lane] = coefficients->coordinates.signal * psi.value -
                                                   squared_norm / 2 - coefficients->log_scale;
            if (order > 1)
                write_derivatives(dim, width, query, coefficients, &psi, first + lane);
        }
    }
}

/* In the far tails, a strong drift f gives a score of 2 f / g^2, which the parabola underestimates,
 * so the reverse drift g^2 s - f would make an outlying particle diverge. Outside the lattice, adds
 * 2 (f - f_at_boundary) / g^2 to the score. The derivatives omit this term. */
static void add_confinement(const spline_table_set *self, const und_tile *tile,
                            const und_query *query, const time_coefficients *lane_coefficients)
{
    const size_t width = tile->width;
    double *clamped_x = und_scratch(tile, tile->dim);
    bool is_any_outside = false;
    for (size_t axis = 0; axis < tile->dim; axis++) {
        for (size_t lane = 0; lane < width; lane++) {
            const und_span box =
                lane_coefficients[tile->shared_time ? 0 : lane].table->lattice.box[axis];
            double x = query->x[axis * width + lane];
            double lower = self->mean[axis] + self->data_std * box.lower;
            double upper = self->mean[axis] + self->data_std * box.upper;
            clamped_x[axis * width + lane] = x < lower ? lower : x > upper ? upper : x;
            is_any_outside |= x < lower || x > upper;
        }
    }
    if (!is_any_outside)
        return;
    const und_process *process = self->process;
    double *f = und_scratch(tile, tile->dim);
    double *f_at_boundary = und_scratch(tile, tile->dim);
    process->drift(process->self, tile, query->x, f, nullptr);
    process->drift(process->self, tile, clamped_x, f_at_boundary, nullptr);
    for (size_t i = 0; i < tile->dim * width; i++) {
        double drift_difference = f[i] - f_at_boundary[i];
        if (!(drift_difference * (query->x[i] - clamped_x[i]) < 0))
            continue;
        double g_squared = und_process_at(process, tile->t[i % width]).g_squared;
        query->out[i] +=
            g_squared > 0 ? query->score_weight[i % width] * 2 * drift_difference / g_squared : 0;
    }
}

UND_VECTORISED static void evaluate_tile(const spline_table_set *self, const und_tile *tile,
                                         const und_query *query)
{
    time_coefficients *lane_coefficients =
        und_take(tile->scratch, und_distinct_times(tile), sizeof *lane_coefficients);
    for (size_t lane = 0; lane < und_distinct_times(tile); lane++)
        compute_time_coefficients(self, tile, query, lane, &lane_coefficients[lane]);
    bool is_value_only = !query->divergence && !query->pullback && !query->log_density;
    if (tile->dim == 1 && is_value_only)
        evaluate_blocks(1, 1, self, tile, query, lane_coefficients);
    else if (tile->dim == 1)
        evaluate_blocks(1, 2, self, tile, query, lane_coefficients);
    else if (tile->dim == 2 && is_value_only)
        evaluate_blocks(2, 1, self, tile, query, lane_coefficients);
    else if (tile->dim == 2)
        evaluate_blocks(2, 2, self, tile, query, lane_coefficients);
    else if (is_value_only)
        evaluate_blocks(MAX_AXES, 1, self, tile, query, lane_coefficients);
    else
        evaluate_blocks(MAX_AXES, 2, self, tile, query, lane_coefficients);
    if (!self->is_linear)
        add_confinement(self, tile, query, lane_coefficients);
}

void und_spline_tables_evaluate(const void *self, const und_tile *tile, const und_query *query)
{
    evaluate_tile(self, tile, query);
}
