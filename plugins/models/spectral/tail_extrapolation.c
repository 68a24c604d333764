/* The depth u = sqrt(2 log(peak / p)) grows linearly with distance in a Gaussian tail. Where p is
 * below the rounding error, u is extrapolated at its boundary slope by solving |grad u| = slope
 * with the fast sweeping method (Zhao 2005). The score then points to the nearest mass everywhere,
 * including between modes. */
#include "models/spectral/spline_table.h"

#include <undiffuse/vector_math.h>

enum { MAX_AXES = UND_LATTICE_MAX_DIM };

/* The slope is measured at depths from boundary_fraction * max_trusted_depth to max_trusted_depth.
 */
static constexpr double boundary_fraction = 0.75;

/* In fewer than MAX_AXES dimensions, the leading axes have one cell. */
typedef struct depth_field {
    size_t cells[MAX_AXES], stride[MAX_AXES];
    double *depth;
    double max_trusted_depth; /* larger depths are extrapolated */
} depth_field;

static double get_min(double a, double b)
{
    return a < b ? a : b;
}

static double get_max(double a, double b)
{
    return a < b ? b : a;
}

/* Returns the smaller depth of the two neighbors along `axis`. */
static inline double get_upwind_depth(const depth_field *self, const size_t *index, size_t node,
                                      size_t axis)
{
    double before = index[axis] ? self->depth[node - self->stride[axis]] : INFINITY;
    double after =
        index[axis] + 1 < self->cells[axis] ? self->depth[node + self->stride[axis]] : INFINITY;
    return get_min(before, after);
}

static double estimate_boundary_slope(const depth_field *self)
{
    double sum = 0;
    size_t count = 0;
    size_t index[MAX_AXES];
    size_t node = 0;
    for (index[0] = 0; index[0] < self->cells[0]; index[0]++)
        for (index[1] = 0; index[1] < self->cells[1]; index[1]++)
            for (index[2] = 0; index[2] < self->cells[2]; index[2]++, node++) {
                if (self->depth[node] < boundary_fraction * self->max_trusted_depth ||
                    isinf(self->depth[node]))
                    continue;
                double squared_norm = 0;
                for (size_t axis = 0; axis < MAX_AXES; axis++) {
                    double increment =
                        get_max(self->depth[node] - get_upwind_depth(self, index, node, axis), 0);
                    squared_norm += increment * increment;
                }
                sum += sqrt(squared_norm);
                count++;
            }
    return sum > 0 ? sum / count : 1;
}

/* Godunov's update from the three upwind depths. */
static double extrapolate_depth(double x, double y, double z, double slope)
{
    double a = get_min(get_min(x, y), z);
    double b = get_max(get_min(x, y), get_min(get_max(x, y), z)) - a;
    double c = get_max(get_max(x, y), z) - a;
    if (!(b < slope))
        return a + slope;
    double increment = (b + sqrt(2 * slope * slope - b * b)) / 2;
    if (increment > c)
        increment = (b + c + sqrt(3 * slope * slope - b * b - c * c - (b - c) * (b - c))) / 3;
    return a + increment;
}

/* Each bit of `direction_mask` reverses one axis. */
static void run_sweep(const depth_field *self, unsigned direction_mask, double slope)
{
    size_t index[MAX_AXES];
    for (size_t i = 0; i < self->cells[0]; i++) {
        index[0] = direction_mask & 4 ? self->cells[0] - 1 - i : i;
        for (size_t j = 0; j < self->cells[1]; j++) {
            index[1] = direction_mask & 2 ? self->cells[1] - 1 - j : j;
            for (size_t k = 0; k < self->cells[2]; k++) {
                index[2] = direction_mask & 1 ? self->cells[2] - 1 - k : k;
                size_t node = index[0] * self->stride[0] + index[1] * self->stride[1] + index[2];
                if (self->depth[node] <= self->max_trusted_depth)
                    continue;
                double depth = extrapolate_depth(get_upwind_depth(self, index, node, 0),
                                                 get_upwind_depth(self, index, node, 1),
                                                 get_upwind_depth(self, index, node, 2), slope);
                self->depth[node] = get_min(
                    self->depth[node], get_max(depth, self->max_trusted_depth * (1 + DBL_EPSILON)));
            }
        }
    }
}

UND_VECTORISED static void compute_depths(size_t count, double peak, double density_floor,
                                          double *values)
{
#pragma omp simd
    for (size_t i = 0; i < count; i++)
        values[i] =
            values[i] > density_floor * peak ? sqrt(fabs(2 * und_log(values[i] / peak))) : INFINITY;
}

double und_tails_extrapolate_log_density(const und_lattice *lattice, double density_floor,
                                         double *density)
{
    const size_t node_count = und_lattice_nodes(lattice);
    const double peak = und_largest_magnitude(node_count, density);
    depth_field self = {
        .cells = {1, 1, 1}, .depth = density, .max_trusted_depth = sqrt(-2 * log(density_floor))};
    for (size_t axis = 0; axis < lattice->dim; axis++) {
        self.cells[MAX_AXES - lattice->dim + axis] = lattice->cells[axis];
        self.stride[MAX_AXES - lattice->dim + axis] = und_lattice_stride(lattice, axis);
    }
    compute_depths(node_count, peak, density_floor, density);
    double slope = estimate_boundary_slope(&self);
    for (unsigned direction_mask = 0; direction_mask < 1U << lattice->dim; direction_mask++)
        run_sweep(&self, direction_mask, slope);
    const double log_peak = log(peak);
    for (size_t node = 0; node < node_count; node++)
        density[node] = log_peak - density[node] * density[node] / 2;
    return 1 / slope;
}
