#include "lib/fokker_planck/initial_density.h"

#include "lib/fokker_planck/mixture_raster.h"

#include "lib/numerics/fourier.h"

#include <math.h>

enum { GENERATOR_SAMPLE_COUNT = 1 << 17, TILE_WIDTH = 256, MIN_CELLS = 64 };

static const size_t max_smooth_cells[UND_LATTICE_MAX_DIM] = {8192, 512, 128};
/* Highly composite, so that the discontinuities of a regular pattern fall on cell faces. */
static const size_t nonsmooth_cells[UND_LATTICE_MAX_DIM] = {15360, 480, 96};

static constexpr double rounding_error = 1e-14;
static constexpr double max_boundary_jump = 2e-5; /* treated as noise */
static constexpr double max_spectral_tail = 2e-8; /* treated as noise */
static constexpr double resolved_fraction = 0.9;  /* of a lattice's wavenumbers */
static constexpr double unbounded_radius = 12; /* in standard deviations, for unbounded support */

static double *load_examples(const und_data *data, size_t count, und_arena *arena)
{
    double *points = und_take(arena, count * data->dim, sizeof *points);
    und_mark initial_mark = und_arena_mark(arena);
    und_tile tile = und_tile_new(arena, data->dim, TILE_WIDTH, und_noise_key_for(0, "density"));
    double *x = und_scratch(&tile, data->dim);
    und_mark mark = und_arena_mark(arena);
    for (size_t first = 0; first < count; first += TILE_WIDTH) {
        tile.noise.particle = first;
        und_data_take(data, &tile, x);
        for (size_t lane = 0; lane < TILE_WIDTH && first + lane < count; lane++)
            for (size_t axis = 0; axis < data->dim; axis++)
                points[(first + lane) * data->dim + axis] = x[axis * TILE_WIDTH + lane];
        und_arena_rewind(arena, mark);
    }
    und_arena_rewind(arena, initial_mark);
    return points;
}

/* In a dry run, rows that an earlier stage has not yet produced are replaced by one Gaussian. */
static und_mixture make_empirical_mixture(const und_data *data, und_arena *arena)
{
    bool is_available = data->read || data->draw;
    size_t count = !is_available ? 1 : data->count ? data->count : GENERATOR_SAMPLE_COUNT;
    double *weights = und_take(arena, count, sizeof *weights);
    und_fill(count, 1.0 / count, weights);
    return (und_mixture){
        .dim = data->dim,
        .count = count,
        .weights = weights,
        .means = is_available ? load_examples(data, count, arena) : data->mean,
        .variances =
            is_available ? und_alloc(arena, count * data->dim, sizeof(double)) : data->variance,
    };
}

/* The standard deviation along an axis, conditional on the other coordinates. */
static double compute_conditional_std(const und_mixture *mixture, size_t component, size_t axis)
{
    const size_t dim = mixture->dim;
    const double *variances = mixture->variances + component * dim;
    if (!mixture->axes)
        return sqrt(variances[axis]);
    double precision = 0;
    for (size_t j = 0; j < dim; j++) {
        double cosine = mixture->axes[(component * dim + j) * dim + axis];
        precision += cosine != 0 ? cosine * cosine / variances[j] : 0;
    }
    return 1 / sqrt(precision);
}

static und_outline compute_mixture_outline(const und_mixture *mixture, double alpha, double sigma)
{
    und_outline outline = {.dim = mixture->dim};
    for (size_t axis = 0; axis < mixture->dim; axis++) {
        und_span span = {INFINITY, -INFINITY};
        double min_scale = INFINITY;
        for (size_t k = 0; k < mixture->count; k++) {
            double center = alpha * mixture->means[k * mixture->dim + axis];
            double variance = alpha * alpha * und_mixture_coordinate_variance(mixture, k, axis);
            double radius = UND_GAUSSIAN_CUTOFF_RADIUS * sqrt(variance + sigma * sigma);
            span = (und_span){fmin(span.lower, center - radius), fmax(span.upper, center + radius)};
            min_scale = fmin(min_scale, compute_conditional_std(mixture, k, axis));
        }
        outline.box[axis] = span;
        outline.detail[axis] = hypot(alpha * min_scale, sigma);
    }
    return outline;
}

void und_data_evaluate_density(const void *data, und_tile *tile, const double *x, double *out)
{
    const und_data *distribution = data;
    distribution->log_density(distribution->self, tile, x, out);
    for (size_t lane = 0; lane < tile->width; lane++)
        out[lane] = exp(out[lane]);
}

static void sample_on_lattice(und_initial_density *initial, const und_data *data, size_t cell_count,
                              und_arena *arena)
{
    for (size_t axis = 0; axis < data->dim; axis++)
        initial->lattice.cells[axis] = cell_count;
    double *values = und_take(arena, und_lattice_nodes(&initial->lattice), sizeof *values);
    und_lattice_sample(&initial->lattice, und_data_evaluate_density, data, 1, values);
    initial->values = values;
}

/* Sets outline.box to the region where the samples exceed noise_floor, and returns whether it lies
 * inside the lattice's box. */
static bool update_support(und_initial_density *initial, double noise_floor)
{
    const und_lattice *lattice = &initial->lattice;
    und_lattice_support(lattice, initial->values, noise_floor, initial->outline.box);
    bool is_contained = true;
    for (size_t axis = 0; axis < lattice->dim; axis++) {
        double half_cell = und_lattice_spacing(lattice, axis) / 2;
        und_span *box = &initial->outline.box[axis];
        is_contained &= box->lower > lattice->box[axis].lower + half_cell &&
                        box->upper < lattice->box[axis].upper - half_cell;
    }
    return is_contained;
}

/* Returns whether the samples are those of a smooth density, whose spectrum decays to max_tail.
 * Sets noise_floor and outline. */
static bool check_smoothness(und_initial_density *initial, double max_tail, und_arena *arena)
{
    initial->noise_floor = rounding_error;
    while (!update_support(initial, initial->noise_floor)) {
        initial->noise_floor *= 10;
        if (initial->noise_floor > max_boundary_jump)
            return false;
    }

    und_fourier fourier = und_fourier_new(&initial->lattice, arena);
    double *spectrum = und_take(arena, fourier.size, sizeof *spectrum);
    und_fourier_forward(&fourier, initial->values, spectrum);
    for (;;) {
        double bandwidth[UND_LATTICE_MAX_DIM];
        und_fourier_find_bandwidth(&fourier, spectrum, initial->noise_floor, bandwidth);
        bool is_resolved = true;
        for (size_t axis = 0; axis < initial->lattice.dim; axis++) {
            is_resolved &= bandwidth[axis] * und_lattice_spacing(&initial->lattice, axis) <
                           resolved_fraction * M_PI;
            initial->outline.detail[axis] = UND_GAUSSIAN_CUTOFF_RADIUS / bandwidth[axis];
        }
        if (is_resolved)
            return true;
        initial->noise_floor *= 10;
        if (initial->noise_floor > max_tail)
            return false;
    }
}

static void sample_density(und_initial_density *initial, const und_data *data, und_arena *arena)
{
    const size_t dim = initial->outline.dim = initial->lattice.dim = data->dim;
    const size_t max_cells = max_smooth_cells[dim - 1];
    const size_t nonsmooth_cell_count = nonsmooth_cells[dim - 1];
    for (size_t axis = 0; axis < dim; axis++) {
        double radius = unbounded_radius * sqrt(data->variance[axis]);
        initial->lattice.box[axis] =
            data->support ? data->support[axis]
                          : (und_span){data->mean[axis] - radius, data->mean[axis] + radius};
    }
    und_mark mark = und_arena_mark(arena);
    for (size_t cell_count = MIN_CELLS; cell_count <= max_cells; cell_count *= 2) {
        sample_on_lattice(initial, data, cell_count, arena);
        und_arena *scratch = und_arena_new();
        bool is_smooth =
            check_smoothness(initial, cell_count < max_cells ? 0 : max_spectral_tail, scratch);
        und_arena_free(scratch);
        if (is_smooth)
            return;
        und_arena_rewind(arena, mark);
    }

    sample_on_lattice(initial, data, nonsmooth_cell_count, arena);
    size_t node_count = und_lattice_nodes(&initial->lattice);
    double sum = 0;
    for (size_t node = 0; node < node_count; node++)
        sum += initial->values[node];
    und_scale(node_count, 1 / (sum * und_lattice_cell_volume(&initial->lattice)), initial->values,
              initial->values);
    initial->basis = UND_CELL_BASIS;
    initial->noise_floor = rounding_error;
    update_support(initial, rounding_error);
    und_fill(dim, 0, initial->outline.detail);
}

und_initial_density und_initial_density_create(const und_data *data, und_arena *arena)
{
    und_initial_density initial = {.noise_floor = rounding_error};
    if (!data->count && !data->mixture && data->log_density) {
        sample_density(&initial, data, arena);
        return initial;
    }
    initial.mixture =
        data->mixture && !data->count ? *data->mixture : make_empirical_mixture(data, arena);
    initial.outline = compute_mixture_outline(&initial.mixture, 1, 0);
    return initial;
}

und_outline und_initial_density_compute_outline(const und_initial_density *initial, double alpha,
                                                double sigma)
{
    if (initial->mixture.count && und_outline_finest(&initial->outline) > 0)
        return compute_mixture_outline(&initial->mixture, alpha, sigma);
    und_outline outline = initial->outline;
    for (size_t axis = 0; axis < outline.dim; axis++) {
        outline.box[axis].lower =
            alpha * outline.box[axis].lower - UND_GAUSSIAN_CUTOFF_RADIUS * sigma;
        outline.box[axis].upper =
            alpha * outline.box[axis].upper + UND_GAUSSIAN_CUTOFF_RADIUS * sigma;
        outline.detail[axis] = hypot(alpha * outline.detail[axis], sigma);
    }
    return outline;
}

void und_initial_density_rasterize(const und_initial_density *initial, double alpha,
                                   const double *blur, const und_lattice *lattice, double *out)
{
    if (initial->mixture.count)
        und_mixture_rasterize(&initial->mixture, alpha, blur, lattice, out);
    else
        und_lattice_resample(&initial->lattice, initial->basis, initial->values, alpha, blur,
                             lattice, out);
}

void und_outline_include(und_outline *outline, const und_outline *other)
{
    if (!outline->dim)
        *outline = *other;
    for (size_t axis = 0; axis < other->dim; axis++) {
        outline->box[axis].lower = fmin(outline->box[axis].lower, other->box[axis].lower);
        outline->box[axis].upper = fmax(outline->box[axis].upper, other->box[axis].upper);
        outline->detail[axis] = fmin(outline->detail[axis], other->detail[axis]);
    }
}

double und_outline_finest(const und_outline *outline)
{
    double min_scale = INFINITY;
    for (size_t axis = 0; axis < outline->dim; axis++)
        min_scale = fmin(min_scale, outline->detail[axis]);
    return min_scale;
}
