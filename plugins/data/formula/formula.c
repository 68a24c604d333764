/* The density proportional to exp(log_density) inside a box, and 0 outside. Quadrature normalizes
 * it, and draws are by rejection under an envelope that is constant on each cell. */
#include "data/formula/narrow_peaks.h"
#include "data/formula/quadrature.h"

#include <undiffuse/plugin.h>

#include <math.h>
#include <string.h>

enum { MAX_REFINEMENTS = 8, MAX_PROPOSALS = UND_DRAW_PRIOR - UND_DRAW_DATA, MARGIN_CELLS = 2 };

static constexpr double negligible_density = 1e-18;
static constexpr double max_truncated_mass = 1e-3;
static constexpr double max_quadrature_error =
    0.25; /* a Gaussian peak then integrates to within 1e-8 */
static constexpr double refinement_threshold = 0.8;

typedef struct formula_data {
    const und_node *log_density;
    und_array box_values;
    bool truncate;

    const und_formula *formula;
    und_span box[UND_LATTICE_MAX_DIM];
    und_lattice lattice; /* the sub-box that contains the mass */
    double log_peak, log_integral;
    double *envelope, *cumulative; /* [nodes], relative to the peak */
    double mean[UND_LATTICE_MAX_DIM], variance[UND_LATTICE_MAX_DIM];
    double covariance[UND_LATTICE_MAX_DIM * UND_LATTICE_MAX_DIM];
} formula_data;

static void compute_formula_log_density(const void *fields, const und_tile *tile, const double *x,
                                        double *out)
{
    const formula_data *self = fields;
    und_formula_evaluate(self->formula, tile, x, out);
    for (size_t lane = 0; lane < tile->width; lane++) {
        bool is_inside = !isnan(out[lane]);
        for (size_t axis = 0; axis < self->lattice.dim; axis++) {
            double value = x[axis * tile->width + lane];
            is_inside &= value >= self->box[axis].lower && value <= self->box[axis].upper;
        }
        out[lane] = is_inside ? out[lane] - self->log_integral : -INFINITY;
    }
}

static size_t sample_cell(const formula_data *self, double uniform)
{
    size_t count = und_lattice_nodes(&self->lattice);
    double target = uniform * self->cumulative[count - 1];
    size_t first = 0;
    for (; count > 1; count -= count / 2)
        first += self->cumulative[first + count / 2 - 1] < target ? count / 2 : 0;
    return first;
}

static void draw_formula(const void *fields, und_tile *tile, double *x)
{
    enum { CELL, CELL_LOW_BITS, ACCEPTANCE, OFFSETS };
    const formula_data *self = fields;
    const size_t dim = self->lattice.dim;
    const size_t width = tile->width;
    double *u = und_scratch(tile, OFFSETS + dim);
    double *threshold = und_scratch(tile, 1); /* log acceptance threshold; NaN once accepted */
    double *value = und_scratch(tile, 1);
    und_fill(width, 0, threshold);
    /* Rejection is so rare that a lane keeps its last proposal after MAX_PROPOSALS rounds. */
    for (unsigned round = 0, pending_count = width; pending_count && round < MAX_PROPOSALS;
         round++) {
        und_uniforms(&tile->noise, UND_DRAW_DATA + round, OFFSETS + dim, width, u);
        for (size_t lane = 0; lane < width; lane++) {
            if (isnan(threshold[lane]))
                continue;
            double low_bits = (u[CELL_LOW_BITS * width + lane] - 0.5) * 0x1p-32;
            size_t cell = sample_cell(self, u[CELL * width + lane] + low_bits);
            size_t index[UND_LATTICE_MAX_DIM];
            und_lattice_index(&self->lattice, cell, index);
            for (size_t axis = 0; axis < dim; axis++)
                x[axis * width + lane] = und_lattice_position(
                    &self->lattice, axis, index[axis] + u[(OFFSETS + axis) * width + lane] - 0.5);
            threshold[lane] =
                self->log_peak + log(u[ACCEPTANCE * width + lane] * self->envelope[cell]);
        }
        und_formula_evaluate(self->formula, tile, x, value);
        for (size_t lane = 0; lane < width; lane++) {
            if (value[lane] > threshold[lane]) {
                threshold[lane] = NAN;
                pending_count--;
            }
        }
    }
}

/* Along each axis in turn, sets a cell's envelope to the maximum of its neighbors' values and the
 * linear extrapolation of its own. This bounds a peak between two nodes or at a face of the box. */
static void build_envelope(formula_data *self, const quadrature_grid *grid, und_arena *arena)
{
    const und_lattice *lattice = &self->lattice;
    size_t node_count = und_lattice_nodes(lattice);
    self->envelope = und_copy(arena, grid->density, node_count, sizeof(double));
    double *previous = self->cumulative = und_take(arena, node_count, sizeof(double));
    for (size_t axis = 0; axis < lattice->dim; axis++) {
        size_t stride = und_lattice_stride(lattice, axis);
        size_t index[UND_LATTICE_MAX_DIM] = {};
        memcpy(previous, self->envelope, node_count * sizeof *previous);
        for (size_t node = 0; node < node_count; node++) {
            double below = previous[index[axis] ? node - stride : node];
            double above = previous[index[axis] + 1 < lattice->cells[axis] ? node + stride : node];
            double max_neighbor = below > above ? below : above;
            double extrapolated =
                previous[node] + (previous[node] - (below + above - max_neighbor)) / 2;
            self->envelope[node] = max_neighbor > extrapolated ? max_neighbor : extrapolated;
            und_lattice_next(lattice, index);
        }
    }
    double sum = 0;
    for (size_t node = 0; node < node_count; node++)
        self->cumulative[node] = sum += self->envelope[node];
}

static bool check_grid(const quadrature_grid *grid, const und_setup *setup)
{
    if (grid->undefined_node != SIZE_MAX) {
        size_t index[UND_LATTICE_MAX_DIM];
        und_lattice_index(&grid->lattice, grid->undefined_node, index);
        const char *coordinates = "";
        for (size_t axis = 0; axis < grid->lattice.dim; axis++)
            coordinates =
                und_format(setup->arena, "%s%sx%zu = %g", coordinates, axis ? ", " : "", axis + 1,
                           und_lattice_position(&grid->lattice, axis, index[axis]));
        return und_refuse(setup, "log_density",
                          "log_density is undefined or infinite at %s; correct the formula, or "
                          "exclude that point from the box",
                          coordinates);
    }
    return isfinite(grid->log_peak) ||
           und_refuse(setup, "box",
                      "the density is 0 everywhere in the box (x1 in [%g, %g]); move the box to "
                      "contain the mass",
                      grid->lattice.box[0].lower, grid->lattice.box[0].upper);
}

/* Samples the box, then successively smaller sub-boxes that contain the mass. */
static bool refine_grid(const formula_data *self, size_t dim, const und_setup *setup,
                        und_arena *arena, quadrature_grid *grid)
{
    und_span region[UND_LATTICE_MAX_DIM];
    memcpy(region, self->box, sizeof region);
    und_mark mark = und_arena_mark(arena);
    bool has_shrunk = true;
    for (size_t refinement = 0; has_shrunk && refinement < MAX_REFINEMENTS; refinement++) {
        und_arena_rewind(arena, mark);
        *grid = und_quadrature_sample_box(self->formula, dim, region, arena);
        if (!check_grid(grid, setup))
            return false;
        und_lattice_support(&grid->lattice, grid->density, negligible_density, region);
        has_shrunk = false;
        for (size_t axis = 0; axis < dim; axis++) {
            double margin = MARGIN_CELLS * und_lattice_spacing(&grid->lattice, axis);
            region[axis].lower = fmax(region[axis].lower - margin, self->box[axis].lower);
            region[axis].upper = fmin(region[axis].upper + margin, self->box[axis].upper);
            has_shrunk |= und_span_length(region[axis]) <
                          refinement_threshold * und_span_length(grid->lattice.box[axis]);
        }
    }
    return und_quadrature_estimate_error(grid) <= max_quadrature_error ||
           und_refuse(setup, "log_density",
                      "the density has peaks too narrow for %zu cells across its mass; widen "
                      "them, or describe them with `type: mixture`",
                      grid->lattice.cells[0]);
}

/* A constant formula specifies a uniform density on the box, so it is not checked. */
static bool check_truncated_mass(const formula_data *self, const und_setup *setup, und_arena *arena)
{
    if (self->truncate || !und_formula_reach(self->formula))
        return true;
    und_span extended_box[UND_LATTICE_MAX_DIM];
    for (size_t axis = 0; axis < self->lattice.dim; axis++) {
        double length = und_span_length(self->box[axis]);
        extended_box[axis] =
            (und_span){self->box[axis].lower - length, self->box[axis].upper + length};
    }
    quadrature_grid extended_grid =
        und_quadrature_sample_box(self->formula, self->lattice.dim, extended_box, arena);
    double log_outside =
        extended_grid.log_peak + log(und_quadrature_integrate_outside(&extended_grid, self->box));
    double truncated_mass = 1 / (1 + exp(self->log_integral - log_outside));
    return truncated_mass <= max_truncated_mass ||
           und_refuse(setup, "box",
                      "the box cuts off %.2g%% of the mass or more; widen it, or add `truncate: "
                      "true` if truncation is intended",
                      100 * truncated_mass);
}

static bool create_formula(void *fields, const und_setup *setup, und_data *data)
{
    formula_data *self = fields;
    size_t dim = self->box_values.rank == 2 ? self->box_values.shape[0] : UND_LATTICE_MAX_DIM;
    if (dim > UND_LATTICE_MAX_DIM)
        return und_refuse(setup, "box", "formula data has at most %d dimensions, not %zu",
                          UND_LATTICE_MAX_DIM, dim);
    if (self->log_density->kind != UND_SCALAR)
        return und_refuse(
            setup, "log_density",
            "log_density must be one formula, such as \"-x1^4\", not a list or mapping");
    self->formula = und_formula_read(self->log_density, dim, false, setup->arena, setup->error);
    if (!self->formula)
        return false;
    if (self->box_values.rank != 2)
        dim = und_formula_reach(self->formula) ? und_formula_reach(self->formula) : 1;

    und_arena *arena = und_arena_new();
    quadrature_grid grid = {};
    bool succeeded = und_box_read(&self->box_values, dim, setup, self->box) &&
                     refine_grid(self, dim, setup, arena, &grid);
    if (succeeded) {
        self->lattice = grid.lattice;
        self->log_peak = grid.log_peak;
        self->log_integral = grid.log_peak + log(und_quadrature_compute_moments(&grid, self->mean,
                                                                                self->covariance));
        data->smallest_scale = und_quadrature_find_smallest_scale(&grid);
        build_envelope(self, &grid, setup->arena);
        succeeded = check_truncated_mass(self, setup, arena) &&
                    und_check_narrow_peaks(self->formula, self->box, &self->lattice,
                                           self->log_integral, setup);
    }
    und_arena_free(arena);

    for (size_t axis = 0; succeeded && axis < dim; axis++)
        self->variance[axis] = self->covariance[axis * dim + axis];
    data->dim = dim;
    data->draw = draw_formula;
    data->log_density = compute_formula_log_density;
    data->support = self->lattice.box;
    data->mean = self->mean;
    data->variance = self->variance;
    data->covariance = self->covariance;
    return succeeded;
}

static const und_param formula_params[] = {
    {.key = "log_density",
     .type = UND_ANY,
     .offset = offsetof(formula_data, log_density),
     .required = true,
     .help = "a formula in x1, x2 and x3; it need not be normalized"},
    {.key = "box",
     .type = UND_REALS,
     .offset = offsetof(formula_data, box_values),
     .required = true,
     .help = "[lower, upper] for each coordinate, or one pair for all that the formula uses"},
    {.key = "truncate",
     .type = UND_FLAG,
     .offset = offsetof(formula_data, truncate),
     .fallback = "false",
     .help = "allow the box to truncate the distribution"},
    {},
};

const und_plugin undiffuse_plugin = {
    .abi_version = UND_ABI_VERSION,
    .kind = UND_DATA,
    .name = "formula",
    .summary = "a log-density written as a formula, in 1 to 3 dimensions",
    .params = formula_params,
    .size = sizeof(formula_data),
    .create.data = create_formula,
};
