/* dx = f(x, t) dt + G(x, t) dW, with f and G, or a potential, written as formulas. */
#include <undiffuse/formula.h>
#include <undiffuse/plugin.h>

#include <math.h>
#include <string.h>

/* The diffusion is checked at this many intervals, and g^2 summed over them. */
enum { INTERVAL_COUNT = 256 };
enum { ITO, STRATONOVICH };

/* t_small / t_max: a run ends at t_small if the score is infinite at t = 0. */
static constexpr double t_small_fraction = 1e-4;

typedef struct formula_process {
    const und_node *drift, *diffusion, *potential;
    int calculus;
    double temperature, t_max;

    const und_formula *f, *f_and_divergence, *g;
    const und_formula *diffusion_divergences; /* of G G^T: dim first ones, then the second */
    const und_formula *energy_and_rate;
    double typical_g_squared;
} formula_process;

static void compute_formula_coefficients(const void *self, double t, und_instant *at)
{
    const formula_process *process = self;
    double g = und_formula_at_time(process->g, t);
    at->g_squared = g * g;
}

static void get_typical_coefficients(const void *self, double, und_instant *at)
{
    at->g_squared = ((const formula_process *)self)->typical_g_squared;
}

/* Writes the formula's last output to `last` and the others to `leading`. Each may be nullptr. */
static void evaluate_and_split(const und_formula *formula, const und_tile *tile, const double *x,
                               double *leading, double *last)
{
    const size_t leading_size = (und_formula_count(formula) - 1) * tile->width;
    double *outputs = und_scratch(tile, und_formula_count(formula));
    und_formula_evaluate(formula, tile, x, outputs);
    if (leading)
        memcpy(leading, outputs, leading_size * sizeof *outputs);
    if (last)
        memcpy(last, outputs + leading_size, tile->width * sizeof *outputs);
}

static void compute_formula_drift(const void *self, const und_tile *tile, const double *x,
                                  double *f, double *divergence)
{
    const formula_process *process = self;
    if (divergence)
        evaluate_and_split(process->f_and_divergence, tile, x, f, divergence);
    else
        und_formula_evaluate(process->f, tile, x, f);
}

/* The derivative of g^2 evaluates to 0 times infinity where g = sqrt(max(x, 0)) is 0. A NaN that
 * comes from G itself still reaches the state through G. */
UND_VECTORISED static void replace_nan_with_zero(size_t count, double *values)
{
#pragma omp simd
    for (size_t i = 0; i < count; i++)
        values[i] = isnan(values[i]) ? 0 : values[i];
}

static void compute_formula_diffusion(const void *self, const und_tile *tile, const double *x,
                                      und_diffusion_terms terms)
{
    const formula_process *process = self;
    if (terms.g)
        und_formula_evaluate(process->g, tile, x, terms.g);
    if (!terms.divergence && !terms.second_divergence)
        return;
    evaluate_and_split(process->diffusion_divergences, tile, x, terms.divergence,
                       terms.second_divergence);
    replace_nan_with_zero(terms.divergence ? tile->dim * tile->width : 0, terms.divergence);
    replace_nan_with_zero(terms.second_divergence ? tile->width : 0, terms.second_divergence);
}

static void compute_formula_potential(const void *self, const und_tile *tile, const double *x,
                                      double *energy, double *time_derivative)
{
    evaluate_and_split(((const formula_process *)self)->energy_and_rate, tile, x, energy,
                       time_derivative);
}

static const und_formula *read_formula(const und_node *node, const und_setup *setup)
{
    return und_formula_read(node, setup->data->dim, true, setup->arena, setup->error);
}

static const und_formula *read_for_each_coordinate(const und_node *node, const und_setup *setup)
{
    und_node *repeated = und_node_new(setup->arena, UND_LIST, setup->data->dim);
    repeated->place = node->place;
    for (size_t i = 0; i < setup->data->dim; i++)
        repeated->items[i] = node;
    return read_formula(repeated, setup);
}

static bool read_drift(formula_process *self, const und_setup *setup)
{
    size_t dim = setup->data->dim;
    self->f = read_formula(self->drift, setup);
    if (self->f && self->drift->kind == UND_SCALAR && !und_formula_reach(self->f))
        self->f = read_for_each_coordinate(self->drift, setup);
    return self->f && (und_formula_count(self->f) == dim ||
                       und_refuse(setup, "drift",
                                  "the drift has %zu formulas and the data %zu coordinates; list "
                                  "one formula for each, as in [\"-x2\", \"x1\"]",
                                  und_formula_count(self->f), dim));
}

static bool read_diffusion_matrix(formula_process *self, const und_setup *setup,
                                  und_process *process)
{
    const und_node *rows = self->diffusion;
    const size_t column_count = process->noise_count = rows->items[0]->count;
    for (size_t i = 0; i < rows->count; i++)
        if (rows->items[i]->kind != UND_LIST || rows->items[i]->count != column_count)
            return und_node_refuse(rows->items[i], setup->error,
                                   "row %zu of diffusion must be a list of %zu formulas, like "
                                   "row 1: one for each Brownian motion",
                                   i + 1, column_count);
    und_node *entries = und_node_new(setup->arena, UND_LIST, rows->count * column_count);
    entries->place = rows->place;
    for (size_t i = 0; i < entries->count; i++)
        entries->items[i] = rows->items[i / column_count]->items[i % column_count];
    process->properties.noise_type = UND_GENERAL_NOISE;
    self->g = read_formula(entries, setup);
    return self->g;
}

static bool read_diffusion(formula_process *self, const und_setup *setup, und_process *process)
{
    const und_node *node = self->diffusion;
    const size_t dim = setup->data->dim;
    const bool is_list = node->kind == UND_LIST;
    const bool is_matrix = is_list && node->count && node->items[0]->kind == UND_LIST;
    if (is_list && node->count != dim && (is_matrix || node->count != 1))
        return und_refuse(setup, "diffusion",
                          "diffusion has %zu %s and the data %zu coordinates; give one for each "
                          "coordinate, or a single formula for all",
                          node->count, is_matrix ? "rows" : "formulas", dim);
    if (is_matrix)
        return read_diffusion_matrix(self, setup, process);
    self->g = read_formula(node, setup);
    if (!self->g || (und_formula_count(self->g) == 1 && !und_formula_reach(self->g)))
        return self->g;
    process->properties.noise_type = UND_DIAGONAL_NOISE;
    if (und_formula_count(self->g) != dim)
        self->g = read_for_each_coordinate(is_list ? node->items[0] : node, setup);
    return self->g;
}

static bool read_coefficients(formula_process *self, const und_setup *setup, und_process *process)
{
    if (!isnan(self->temperature))
        return und_refuse(setup, "temperature",
                          "temperature = %g needs `potential`; with `drift`, set `diffusion` to "
                          "sqrt(2 temperature) instead",
                          self->temperature);
    self->drift = self->drift ? self->drift : und_node_text(setup->arena, "0");
    self->diffusion = self->diffusion ? self->diffusion : und_node_text(setup->arena, "1");
    return read_drift(self, setup) && read_diffusion(self, setup, process);
}

static bool read_potential(formula_process *self, const und_setup *setup, und_process *process)
{
    if (self->drift || self->diffusion)
        return und_refuse(setup, self->drift ? "drift" : "diffusion",
                          "`potential` and `temperature` define both coefficients; remove `%s`",
                          self->drift ? "drift" : "diffusion");
    if (self->potential->kind != UND_SCALAR)
        return und_refuse(setup, "potential",
                          "potential must be one formula, such as \"x1^4\", not a list or mapping");
    const und_formula *energy = read_formula(self->potential, setup);
    if (!energy)
        return false;
    if (isnan(self->temperature))
        self->temperature = 1;
    self->f = und_formula_select(und_formula_with_gradient(energy, setup->arena), 1,
                                 setup->data->dim, -1, setup->arena);
    self->g = und_formula_select(read_formula(und_node_text(setup->arena, "1"), setup), 0, 1,
                                 sqrt(2 * self->temperature), setup->arena);
    self->energy_and_rate = und_formula_with_time_derivatives(energy, setup->arena);
    process->potential = compute_formula_potential;
    process->temperature = self->temperature;
    return true;
}

/* Sets *variance to the integral of g^2 over [0, t_max]. */
static bool check_additive_noise(const formula_process *self, const und_setup *setup,
                                 const und_process *process, double *variance)
{
    for (size_t i = 0; i <= INTERVAL_COUNT; i++) {
        double t = self->t_max * i / INTERVAL_COUNT;
        double g = und_formula_at_time(self->g, t);
        if (!isfinite(g))
            return und_refuse(setup, "diffusion",
                              "the diffusion is %g at t = %g; it must be finite from 0 to t_max", g,
                              t);
        *variance += g * g * self->t_max / INTERVAL_COUNT / (i % INTERVAL_COUNT ? 1 : 2);
    }
    if (process->break_points.count)
        *variance = und_process_integrate_g_squared(process, 0, self->t_max);
    return true;
}

/* Averages the diagonal of G G^T over time, at the data's mean and half a standard deviation on
 * either side of it. */
static bool compute_typical_g_squared(formula_process *self, const und_setup *setup)
{
    const und_data *data = setup->data;
    const size_t entry_count = und_formula_count(self->g);
    und_tile tile = und_tile_new(setup->arena, data->dim, INTERVAL_COUNT, (und_noise_key){});
    double *x = und_scratch(&tile, data->dim);
    double *g = und_scratch(&tile, entry_count);
    tile.shared_time = false;
    for (size_t lane = 0; lane < INTERVAL_COUNT; lane++) {
        tile.t[lane] = self->t_max * lane / (INTERVAL_COUNT - 1);
        for (size_t axis = 0; axis < data->dim; axis++)
            x[axis * INTERVAL_COUNT + lane] =
                data->mean[axis] + ((double)(lane % 3) - 1) * sqrt(data->variance[axis]) / 2;
    }
    und_formula_evaluate(self->g, &tile, x, g);
    for (size_t i = 0; i < entry_count * INTERVAL_COUNT; i++) {
        if (isfinite(g[i]))
            self->typical_g_squared += g[i] * g[i] / (double)(INTERVAL_COUNT * data->dim);
        else if (!und_formula_reach(self->g))
            return und_refuse(setup, "diffusion",
                              "formula %zu of diffusion is %g at t = %g; it must be finite from 0 "
                              "to t_max",
                              i / INTERVAL_COUNT + 1, g[i], tile.t[i % INTERVAL_COUNT]);
    }
    return true;
}

static bool derive_diffusion_terms(formula_process *self, const und_setup *setup,
                                   und_process *process)
{
    const und_sde_formulas sde =
        und_formula_derive_sde(und_formula_concatenate(self->f, self->g, setup->arena),
                               process->noise_count, self->calculus == STRATONOVICH, setup->arena);
    self->f = sde.drift;
    self->diffusion_divergences =
        und_formula_with_divergence(sde.diffusion_divergence, setup->arena);
    process->at = get_typical_coefficients;
    process->diffusion = compute_formula_diffusion;
    process->noise_dependence = sde.dependence;
    return compute_typical_g_squared(self, setup);
}

static bool create_formula(void *fields, const und_setup *setup, und_process *process)
{
    formula_process *self = fields;
    if (setup->data->scale)
        return und_refuse(setup, nullptr,
                          "a formula process uses the data's original units, but the data is "
                          "normalized; set `standardize: false` on the data");
    process->self = self;
    process->properties = (und_process_properties){.state_space = UND_REAL_STATE};
    process->at = compute_formula_coefficients;
    if (!(self->potential ? read_potential : read_coefficients)(self, setup, process))
        return false;
    const und_formula *coefficients = und_formula_concatenate(
        self->potential ? self->energy_and_rate : self->f, self->g, setup->arena);
    process->break_points =
        und_formula_find_break_points(coefficients, self->t_max, setup->data->mean, setup->arena);

    double variance = 0;
    if (!(und_has_diffusion_matrix(process)
              ? derive_diffusion_terms(self, setup, process)
              : check_additive_noise(self, setup, process, &variance)))
        return false;
    variance += self->typical_g_squared * self->t_max;
    self->f_and_divergence = und_formula_with_divergence(self->f, setup->arena);
    process->drift = compute_formula_drift;
    process->steady_drift = !und_formula_uses_time(self->f);
    process->steady_diffusion = !und_formula_uses_time(self->g);
    process->has_state_jumps =
        und_formula_has_state_jumps(self->f_and_divergence) || und_formula_has_state_jumps(self->g);
    process->t_max = self->t_max;
    process->t_small = t_small_fraction * self->t_max;
    process->standard_sigma = variance > 0 ? sqrt(variance) : 1;
    return true;
}

static const und_param formula_params[] = {
    {.key = "drift",
     .type = UND_ANY,
     .offset = offsetof(formula_process, drift),
     .help = "f: a formula in x1, x2, ... and t for each coordinate; one without x applies to all; "
             "0 by default"},
    {.key = "diffusion",
     .type = UND_ANY,
     .offset = offsetof(formula_process, diffusion),
     .help = "G: one formula in x and t for all coordinates, a list with one for each, or a list "
             "of matrix rows; 1 by default, and 0 gives a flow without noise"},
    {.key = "calculus",
     .type = UND_CHOICE,
     .offset = offsetof(formula_process, calculus),
     .fallback = "ito",
     .choices = (const char *const[]){"ito", "stratonovich", nullptr},
     .help = "the interpretation of a diffusion that depends on x"},
    {.key = "potential",
     .type = UND_ANY,
     .offset = offsetof(formula_process, potential),
     .help = "U: a formula in x and t, which replaces drift and diffusion with "
             "dx = -grad U dt + sqrt(2 temperature) dW"},
    {.key = "temperature",
     .type = UND_REAL,
     .offset = offsetof(formula_process, temperature),
     .bounds = UND_NON_NEGATIVE,
     .help = "with `potential`: the temperature, in the units of U; 1 by default"},
    {.key = "t_max",
     .type = UND_REAL,
     .offset = offsetof(formula_process, t_max),
     .fallback = "1",
     .bounds = UND_POSITIVE,
     .help = "the final time"},
    {},
};

const und_plugin undiffuse_plugin = {
    .abi_version = UND_ABI_VERSION,
    .kind = UND_PROCESS,
    .name = "formula",
    .summary = "any drift and diffusion, or a potential, written as formulas in x and t",
    .params = formula_params,
    .size = sizeof(formula_process),
    .create.process = create_formula,
};
