#include "data/formula/quadrature.h"

#include <undiffuse/vector_math.h>

/* Multiples of three, so that a box three times as wide has cell faces on this one's. */
static const size_t cells_by_dim[UND_LATTICE_MAX_DIM] = {12288, 480, 96};

/* Doubling the step multiplies second differences by 4 for a smooth density, and by 2 at a kink. */
static constexpr double min_smooth_ratio = 3;
/* A relative density above this at a face of the box is treated as a discontinuity. */
static constexpr double min_jump = 1e-5;

static void evaluate_formula(const void *formula, und_tile *tile, const double *x, double *out)
{
    und_formula_evaluate(formula, tile, x, out);
}

UND_VECTORISED static void exponentiate_values(size_t count, double log_peak, double *values)
{
#pragma omp simd
    for (size_t i = 0; i < count; i++)
        values[i] = isfinite(values[i]) ? und_exp(values[i] - log_peak) : 0;
}

quadrature_grid und_quadrature_sample_box(const und_formula *log_density, size_t dim,
                                          const und_span *box, und_arena *arena)
{
    quadrature_grid self = {.lattice.dim = dim, .log_peak = -INFINITY, .undefined_node = SIZE_MAX};
    for (size_t axis = 0; axis < dim; axis++) {
        self.lattice.box[axis] = box[axis];
        self.lattice.cells[axis] = cells_by_dim[dim - 1];
    }
    size_t node_count = und_lattice_nodes(&self.lattice);
    self.density = und_take(arena, node_count, sizeof *self.density);
    und_lattice_sample(&self.lattice, evaluate_formula, log_density, 1, self.density);
    for (size_t node = node_count; node-- > 0;) {
        if (!(self.density[node] < INFINITY))
            self.undefined_node = node;
        else if (self.density[node] > self.log_peak)
            self.log_peak = self.density[node];
    }
    exponentiate_values(node_count, self.log_peak, self.density);
    return self;
}

/* The midpoint rule has infinite order for a density that decays inside the box. These end
 * corrections give fourth order for one that the box truncates. */
static double get_end_weight(size_t index, size_t cells)
{
    static const double weights[] = {26.0 / 24, 21.0 / 24, 25.0 / 24};
    size_t from_end = index < cells / 2 ? index : cells - 1 - index;
    return from_end < sizeof weights / sizeof *weights ? weights[from_end] : 1;
}

double und_quadrature_compute_moments(const quadrature_grid *self, double *mean, double *covariance)
{
    const und_lattice *lattice = &self->lattice;
    const size_t dim = lattice->dim;
    /* Moments are in cells from the box's center, to avoid cancellation. */
    double mass = 0;
    double first_moments[UND_LATTICE_MAX_DIM] = {};
    double second_moments[UND_LATTICE_MAX_DIM][UND_LATTICE_MAX_DIM] = {{}};
    size_t index[UND_LATTICE_MAX_DIM] = {};
    const double center = (lattice->cells[0] - 1) / 2.0;
    for (size_t node = 0, node_count = und_lattice_nodes(lattice); node < node_count; node++) {
        double weight = self->density[node];
        for (size_t i = 0; i < dim; i++)
            weight *= get_end_weight(index[i], lattice->cells[i]);
        mass += weight;
        for (size_t i = 0; i < dim; i++) {
            first_moments[i] += weight * (index[i] - center);
            for (size_t j = 0; j < dim; j++)
                second_moments[i][j] += weight * ((index[i] - center) * (index[j] - center));
        }
        und_lattice_next(lattice, index);
    }
    for (size_t i = 0; i < dim; i++) {
        mean[i] = und_lattice_position(lattice, i, center + first_moments[i] / mass);
        for (size_t j = 0; j < dim; j++)
            covariance[i * dim + j] =
                (second_moments[i][j] - first_moments[i] * first_moments[j] / mass) / mass *
                (und_lattice_spacing(lattice, i) * und_lattice_spacing(lattice, j));
    }
    return mass * und_lattice_cell_volume(lattice);
}

double und_quadrature_integrate_outside(const quadrature_grid *self, const und_span *box)
{
    const und_lattice *lattice = &self->lattice;
    double mass = 0;
    size_t index[UND_LATTICE_MAX_DIM] = {};
    for (size_t node = 0, node_count = und_lattice_nodes(lattice); node < node_count; node++) {
        bool outside = false;
        for (size_t axis = 0; axis < lattice->dim && !outside; axis++) {
            double x = und_lattice_position(lattice, axis, index[axis]);
            outside = x < box[axis].lower || x > box[axis].upper;
        }
        mass += outside ? self->density[node] : 0;
        und_lattice_next(lattice, index);
    }
    return mass * und_lattice_cell_volume(lattice);
}

/* The largest second difference along an axis, between nodes `step` apart. */
static double find_max_second_difference(const quadrature_grid *self, size_t axis, size_t step)
{
    size_t stride = und_lattice_stride(&self->lattice, axis);
    size_t block = stride * self->lattice.cells[axis];
    size_t offset = stride * step;
    double max_difference = 0;
    for (size_t first = 0, node_count = und_lattice_nodes(&self->lattice); first < node_count;
         first += block)
        for (size_t node = first + offset; node + offset < first + block; node++) {
            double second_difference = fabs(self->density[node - offset] - 2 * self->density[node] +
                                            self->density[node + offset]);
            max_difference =
                second_difference > max_difference ? second_difference : max_difference;
        }
    return max_difference;
}

double und_quadrature_estimate_error(const quadrature_grid *self)
{
    /* The three sums over every third node agree unless a peak is about as narrow as a cell. */
    enum { SUBGRID_COUNT = 3 };
    const und_lattice *lattice = &self->lattice;
    double sums[UND_LATTICE_MAX_DIM][SUBGRID_COUNT] = {{}};
    double total = 0;
    size_t index[UND_LATTICE_MAX_DIM] = {};
    for (size_t node = 0, node_count = und_lattice_nodes(lattice); node < node_count; node++) {
        total += self->density[node];
        for (size_t axis = 0; axis < lattice->dim; axis++)
            sums[axis][index[axis] % SUBGRID_COUNT] += self->density[node];
        und_lattice_next(lattice, index);
    }
    double relative_error = 0;
    for (size_t axis = 0; axis < lattice->dim; axis++)
        for (size_t subgrid = 0; subgrid < SUBGRID_COUNT; subgrid++)
            relative_error =
                fmax(relative_error, fabs(SUBGRID_COUNT * sums[axis][subgrid] / total - 1));
    return relative_error;
}

double und_quadrature_find_smallest_scale(const quadrature_grid *self)
{
    const und_lattice *lattice = &self->lattice;
    und_span support[UND_LATTICE_MAX_DIM];
    und_lattice_support(lattice, self->density, min_jump, support);
    double min_scale = INFINITY;
    for (size_t axis = 0; axis < lattice->dim; axis++) {
        double spacing = und_lattice_spacing(lattice, axis);
        double second_difference = find_max_second_difference(self, axis, 1);
        if (support[axis].lower < lattice->box[axis].lower + spacing / 2 ||
            support[axis].upper > lattice->box[axis].upper - spacing / 2 ||
            find_max_second_difference(self, axis, 2) < min_smooth_ratio * second_difference)
            return 0;
        min_scale = fmin(min_scale, spacing / sqrt(second_difference));
    }
    return min_scale;
}
