#include "data/common/curve.h"

#include <gsl/gsl_integration.h>
#include <math.h>

enum { DIM = 2, MIN_NODES = 16, MAX_NODES = 512, SPEED_SAMPLE_COUNT = 64 };

/* Gaussians h apart sum to a ridge with a relative ripple of 2 exp(-2 pi^2 std^2 / h^2), which is
 * 7e-6 at this h / std. */
static constexpr double max_spacing_per_std = 1.25;

typedef struct curve_quadrature {
    curve shape;
    und_mixture distribution;
    double *weights, *means, *variances, *axes;
    int32_t *labels;
} curve_quadrature;

static void draw_curve(const void *self, und_tile *tile, double *x)
{
    const curve *shape = &((const curve_quadrature *)self)->shape;
    const size_t width = tile->width;
    double *u = und_scratch(tile, 2);
    und_uniforms(&tile->noise, UND_DRAW_DATA, 2, width, u);
    und_normals(&tile->noise, UND_DRAW_DATA + 1, DIM, width, x);
    for (size_t lane = 0; lane < width; lane++) {
        size_t branch = (size_t)(u[width + lane] * (double)shape->branch_count);
        curve_point point = shape->evaluate(branch, u[lane]);
        x[lane] = point.x + shape->noise * x[lane];
        x[width + lane] = point.y + shape->noise * x[width + lane];
        if (shape->branch_count > 1)
            tile->label[lane] = (int32_t)branch;
    }
}

/* Returns the number of isotropic nodes that satisfies max_spacing_per_std; infinite if noise = 0.
 */
static double count_isotropic_nodes(const curve *shape, size_t branch)
{
    double max_speed = 0;
    for (int k = 0; k < SPEED_SAMPLE_COUNT; k++) {
        curve_point from = shape->evaluate(branch, (double)k / SPEED_SAMPLE_COUNT);
        curve_point to = shape->evaluate(branch, (k + 1.0) / SPEED_SAMPLE_COUNT);
        double speed = SPEED_SAMPLE_COUNT * hypot(to.x - from.x, to.y - from.y);
        double s = (k + 0.5) / SPEED_SAMPLE_COUNT;
        double legendre_stretch = M_PI * sqrt(s * (1 - s));
        max_speed = fmax(max_speed, speed * (shape->is_closed ? 1 : legendre_stretch));
    }
    return fmax(MIN_NODES, ceil(max_speed / (max_spacing_per_std * shape->noise)));
}

static size_t add_node(curve_quadrature *self, size_t branch, curve_point center, double weight)
{
    size_t k = self->distribution.count++;
    self->weights[k] = weight / (double)self->shape.branch_count;
    self->labels[k] = (int32_t)branch;
    self->means[k * DIM] = center.x;
    self->means[k * DIM + 1] = center.y;
    und_fill(DIM, self->shape.noise * self->shape.noise, self->variances + k * DIM);
    return k;
}

/* Both rules converge geometrically: trapezoidal on a closed curve, Gauss-Legendre on an open one.
 */
static void add_isotropic_nodes(curve_quadrature *self, size_t branch, size_t count)
{
    gsl_integration_glfixed_table *legendre = gsl_integration_glfixed_table_alloc(count);
    for (size_t k = 0; k < count; k++) {
        double weight = 1 / (double)count;
        double s = (double)k * weight;
        if (!self->shape.is_closed)
            gsl_integration_glfixed_point(0, 1, k, &s, &weight, legendre);
        add_node(self, branch, self->shape.evaluate(branch, s), weight);
    }
    gsl_integration_glfixed_table_free(legendre);
}

/* A curve with little noise would need thousands of isotropic nodes, and with noise = 0 they would
 * be isolated points. Nodes elongated along chords overlap at any noise level, and deviate from the
 * curve only by the square of their spacing. */
static void add_anisotropic_nodes(curve_quadrature *self, size_t branch)
{
    const double step = 1.0 / MAX_NODES;
    const double half_interval = step / max_spacing_per_std;
    for (int node = 0; node < MAX_NODES; node++) {
        curve_point from = self->shape.evaluate(branch, (node + 0.5) * step - half_interval);
        curve_point to = self->shape.evaluate(branch, (node + 0.5) * step + half_interval);
        curve_point middle = {(from.x + to.x) / 2, (from.y + to.y) / 2};
        size_t k = add_node(self, branch, middle, step);

        double chord = hypot(to.x - from.x, to.y - from.y);
        double *axes = self->axes + k * DIM * DIM;
        axes[0] = axes[3] = (to.x - from.x) / chord;
        axes[1] = (to.y - from.y) / chord;
        axes[2] = -axes[1];
        self->variances[k * DIM] += chord * chord / 4;
    }
}

void und_curve_init_data(curve shape, und_arena *arena, und_data *data)
{
    bool needs_anisotropic_nodes = false;
    for (size_t branch = 0; branch < shape.branch_count; branch++)
        needs_anisotropic_nodes |= count_isotropic_nodes(&shape, branch) > MAX_NODES;

    const size_t capacity = shape.branch_count * MAX_NODES;
    curve_quadrature *self = und_alloc(arena, 1, sizeof *self);
    self->shape = shape;
    self->distribution = (und_mixture){.dim = DIM, .is_quadrature = true};
    self->distribution.weights = self->weights = und_take(arena, capacity, sizeof(double));
    self->distribution.means = self->means = und_take(arena, capacity * DIM, sizeof(double));
    self->distribution.variances = self->variances =
        und_take(arena, capacity * DIM, sizeof(double));
    self->distribution.axes = self->axes =
        needs_anisotropic_nodes ? und_take(arena, capacity * DIM * DIM, sizeof(double)) : nullptr;
    self->distribution.labels = self->labels = und_take(arena, capacity, sizeof(int32_t));
    for (size_t branch = 0; branch < shape.branch_count; branch++)
        if (needs_anisotropic_nodes)
            add_anisotropic_nodes(self, branch);
        else
            add_isotropic_nodes(self, branch, (size_t)count_isotropic_nodes(&shape, branch));

    data->self = self;
    data->dim = DIM;
    data->classes = shape.branch_count > 1 ? shape.branch_count : 0;
    data->draw = draw_curve;
    data->mixture = &self->distribution;
}
