/* The posterior of a low-dimensional density under any r. A sample selects a cubature cell by its
 * mass, and then a point of that cell. */
#include "lib/guidance/cubature.h"
#include "lib/guidance/linear.h"

#include <math.h>

enum { METROPOLIS_STEP_COUNT = 8, CHECK_TILE_WIDTH = 1024, CHECK_SAMPLE_COUNT = 1 << 16 };

static constexpr double max_relative_error = 0.02; /* of the trapezoid rule, summed over cells */
static constexpr double max_boundary_mass = 1e-6;

typedef struct cubature_sampler {
    und_cubature cubature;
    const double *cumulative_masses;
} cubature_sampler;

/* The integrand is almost constant on a cell, so an independence Metropolis chain with uniform
 * proposals mixes in one step. It starts at the best node, and so never reaches r = 0. */
static void draw_sample(const void *fields, const und_tile *tile, const double *, double *x)
{
    const cubature_sampler *self = fields;
    const und_cubature *cubature = &self->cubature;
    const size_t dim = tile->dim, width = tile->width;
    const und_cubature_cell **cells = und_take(tile->scratch, width, sizeof *cells);
    und_cubature_point *points = und_take(tile->scratch, width, sizeof *points);
    double *u = und_scratch(tile, dim + 1), *proposal = und_scratch(tile, dim);
    double *log_value = und_scratch(tile, 1), *proposed_log_value = und_scratch(tile, 1);
    und_uniforms(&tile->noise, UND_DRAW_DATA, 1, width, u);
    for (size_t lane = 0; lane < width; lane++) {
        cells[lane] = &cubature->cells[und_find_cumulative_index(cubature->cell_count,
                                                                 self->cumulative_masses, u[lane])];
        points[lane] = cells[lane]->best_node;
    }
    und_cubature_evaluate(cubature, tile, points, x, log_value);
    for (unsigned step = 1; step <= METROPOLIS_STEP_COUNT; step++) {
        und_uniforms(&tile->noise, UND_DRAW_DATA + step, dim + 1, width, u);
        for (size_t lane = 0; lane < width; lane++)
            for (size_t a = 0; a < dim; a++)
                points[lane].z[a] =
                    cells[lane]->lower[a] + cells[lane]->size[a] * u[a * width + lane];
        und_cubature_evaluate(cubature, tile, points, proposal, proposed_log_value);
        for (size_t lane = 0; lane < width; lane++) {
            if (!(log(u[dim * width + lane]) < proposed_log_value[lane] - log_value[lane]))
                continue;
            log_value[lane] = proposed_log_value[lane];
            for (size_t i = lane; i < dim * width; i += width)
                x[i] = proposal[i];
        }
    }
}

/* Compares the integral with a Monte Carlo estimate. Since r >= 0, a region that the nodes missed
 * makes that estimate larger. */
static bool agrees_with_monte_carlo(const und_cubature *cubature, double log_integral)
{
    const double max_standard_errors = 5, tolerance = 1e-3;
    const und_evidence *evidence = &cubature->evidence;
    und_arena *scratch = und_arena_new();
    und_tile tile = und_tile_new(scratch, cubature->prior->dim, CHECK_TILE_WIDTH,
                                 und_noise_key_for(0, "cubature"));
    const double *observed = und_broadcast_rows(&tile, evidence->rows, cubature->observation);
    double *x = und_scratch(&tile, tile.dim), *gradient = und_scratch(&tile, tile.dim);
    double *log_r = und_scratch(&tile, 1);
    double mean = 0, mean_square = 0;
    const und_mark mark = und_arena_mark(scratch);
    for (; tile.noise.particle < CHECK_SAMPLE_COUNT; tile.noise.particle += tile.width) {
        und_data_draw(cubature->prior, &tile, x);
        evidence->weigh(evidence->self, &tile, observed, 0, x, log_r, gradient);
        for (size_t lane = 0; lane < tile.width; lane++) {
            const double ratio = exp(log_r[lane] - log_integral);
            mean += ratio / CHECK_SAMPLE_COUNT;
            mean_square += ratio * ratio / CHECK_SAMPLE_COUNT;
        }
        und_arena_rewind(scratch, mark);
    }
    und_arena_free(scratch);
    const double standard_error = sqrt(fmax(mean_square - mean * mean, 0) / CHECK_SAMPLE_COUNT);
    return mean < 1 + tolerance + max_standard_errors * standard_error;
}

static double compute_boundary_mass(const und_cubature *cubature, const double *masses)
{
    double mass = 0;
    for (size_t c = 0; cubature->prior->mixture && c < cubature->cell_count; c++)
        for (size_t a = 0; a < cubature->prior->dim; a++)
            if (fabs(cubature->cells[c].best_node.z[a]) > und_cubature_radius - 1)
                mass += masses[c];
    return mass;
}

static void compute_moments(const und_cubature *cubature, const double *masses, und_arena *arena,
                            und_conditional *conditional)
{
    const size_t dim = cubature->prior->dim;
    double *mean = und_alloc(arena, dim, sizeof *mean);
    double *variance = und_alloc(arena, dim, sizeof *variance);
    for (size_t c = 0; c < cubature->cell_count; c++)
        for (size_t i = 0; masses[c] > 0 && i < dim; i++)
            mean[i] += masses[c] * cubature->cells[c].mean[i];
    for (size_t c = 0; c < cubature->cell_count; c++)
        for (size_t i = 0; masses[c] > 0 && i < dim; i++)
            variance[i] += masses[c] * (cubature->cells[c].variance[i] +
                                        pow(cubature->cells[c].mean[i] - mean[i], 2));
    conditional->mean = mean;
    conditional->variance = variance;
}

und_conditioning_status und_condition_by_cubature(const und_conditioning_problem *problem,
                                                  und_conditional *conditional)
{
    const und_linear_measurement *linear = problem->evidence->linear;
    cubature_sampler *self = und_alloc(problem->arena, 1, sizeof *self);
    und_cubature *cubature = &self->cubature;
    *cubature =
        (und_cubature){problem->prior, *problem->evidence, .observation = problem->observation};
    const double error = und_cubature_integrate(cubature, problem->arena);

    double *masses = und_take(problem->arena, cubature->cell_count, sizeof *masses);
    for (size_t c = 0; c < cubature->cell_count; c++)
        masses[c] = cubature->cells[c].log_mass;
    const double log_integral = und_normalize_log_weights(cubature->cell_count, masses);
    if (log_integral == -INFINITY)
        return UND_ZERO_EVIDENCE;
    if (log_integral == INFINITY || compute_boundary_mass(cubature, masses) > max_boundary_mass)
        return UND_INFINITE_EVIDENCE;
    if (!(error < max_relative_error) || !agrees_with_monte_carlo(cubature, log_integral))
        return UND_NO_CLOSED_FORM;

    self->cumulative_masses = und_accumulate_weights(cubature->cell_count, masses, problem->arena);
    *conditional = (und_conditional){
        .self = self,
        .draw = draw_sample,
        .log_evidence = log_integral + problem->evidence->log_offset +
                        (linear ? und_linear_compute_log_normalizer(linear, 0) : 0)};
    compute_moments(cubature, masses, problem->arena, conditional);
    return UND_CONDITIONED;
}
