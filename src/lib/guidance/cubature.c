#include "lib/guidance/cubature.h"

#include <math.h>
#include <undiffuse/lattice.h>
#include <undiffuse/parallel.h>
#include <undiffuse/vector_math.h>

enum {
    INITIAL_CELL_COUNT = 1 << 15,
    MIN_AXIS_CELL_COUNT = 4,
    MAX_AXIS_CELL_COUNT = 1 << 13,
    MAX_ADDED_CELL_COUNT = 1 << 18,
    MAX_ROUND_COUNT = 120,
    BATCH_CELL_COUNT = 16 * UND_LANES,
    MAX_NODE_COUNT = 27,
};

/* A cell is split while its error exceeds this fraction of the integral, by dimension. The error is
 * that of the trapezoid rule, which greatly exceeds Simpson's for a smooth integrand. */
static const double cell_tolerances[UND_MAX_CUBATURE_DIM + 1] = {0, 1e-9, 1e-7, 1e-6};
static const size_t node_strides[UND_MAX_CUBATURE_DIM + 1] = {1, 3, 9, MAX_NODE_COUNT};
static const double simpson_weights[3] = {1.0 / 6, 4.0 / 6, 1.0 / 6};

/* Fills one lane of x, and returns the log-density of z. */
static double transform_point(const und_mixture *mixture, const und_cubature_point *point,
                              double log_weight, size_t width, double *x)
{
    const size_t dim = mixture->dim, first = point->component * dim;
    double log_density = log_weight;
    for (size_t i = 0; i < dim; i++)
        x[i * width] = mixture->means[first + i];
    for (size_t a = 0; a < dim; a++) {
        const double offset = sqrt(mixture->variances[first + a]) * point->z[a];
        log_density -= (point->z[a] * point->z[a] + log(2 * M_PI)) / 2;
        for (size_t i = 0; i < dim; i++)
            x[i * width] +=
                offset * (mixture->axes ? mixture->axes[(first + a) * dim + i] : i == a);
    }
    return log_density;
}

void und_cubature_evaluate(const und_cubature *cubature, const und_tile *tile,
                           const und_cubature_point *points, double *x, double *out)
{
    const und_data *prior = cubature->prior;
    const und_evidence *evidence = &cubature->evidence;
    const size_t width = tile->width;
    const und_mark mark = und_arena_mark(tile->scratch);
    double log_weight = 0;
    for (size_t lane = 0; prior->mixture && lane < width; lane++) {
        if (lane == 0 || points[lane].component != points[lane - 1].component)
            log_weight = log(prior->mixture->weights[points[lane].component]);
        out[lane] = transform_point(prior->mixture, &points[lane], log_weight, width, x + lane);
    }
    if (!prior->mixture) {
        for (size_t i = 0; i < tile->dim * width; i++)
            x[i] = points[i % width].z[i / width];
        prior->log_density(prior->self, tile, x, out);
    }
    double *log_r = und_scratch(tile, 1);
    evidence->weigh(evidence->self, tile,
                    und_broadcast_rows(tile, evidence->rows, cubature->observation), 0, x, log_r,
                    und_scratch(tile, tile->dim));
    for (size_t lane = 0; lane < width; lane++)
        out[lane] = out[lane] + log_r[lane] > -INFINITY ? out[lane] + log_r[lane] : -INFINITY;
    und_arena_rewind(tile->scratch, mark);
}

static und_cubature_point get_node(const und_cubature_cell *cell, size_t dim, size_t node)
{
    und_cubature_point point = {.component = cell->best_node.component};
    for (size_t a = 0; a < dim; a++, node /= 3)
        point.z[a] = cell->lower[a] + cell->size[a] * (double)(node % 3) / 2;
    return point;
}

/* Returns how far the parabola through three log-values rises above them between the nodes. */
static double compute_vertex_gain(double left, double middle, double right)
{
    const double curvature = 2 * middle - left - right, slope = (right - left) / 2;
    if (!isfinite(curvature) || fabs(slope) >= curvature)
        return 0;
    return middle + slope * slope / (2 * curvature) - fmax(middle, fmax(left, right));
}

/* Sets the cell's error relative to the best node's value, from the second differences along each
 * axis, and from the parabolas through the best node, which detect a peak between the nodes. */
static void estimate_error(und_cubature_cell *cell, size_t dim, const double *log_values,
                           const double *values, size_t best)
{
    double errors[UND_MAX_CUBATURE_DIM] = {}, gains[UND_MAX_CUBATURE_DIM] = {};
    double total_error = 0, total_gain = 0;
    for (size_t a = 0; a < dim; a++) {
        const size_t stride = node_strides[a];
        for (size_t block = 0; block < node_strides[dim]; block += 3 * stride)
            for (size_t n = block; n < block + stride; n++)
                errors[a] += fabs(values[n] - 2 * values[n + stride] + values[n + 2 * stride]);
        const double *line = log_values + best - best / stride % 3 * stride;
        gains[a] = compute_vertex_gain(line[0], line[stride], line[2 * stride]);
        total_error += errors[a] / (4 * (double)node_strides[dim]);
        total_gain += gains[a];
    }
    const bool has_hidden_peak = total_gain > 1;
    const double *priorities = has_hidden_peak ? gains : errors;
    cell->split_axis = 0;
    for (size_t a = 1; a < dim; a++)
        if (priorities[a] > priorities[cell->split_axis])
            cell->split_axis = a;
    /* Doubling the gain allows for a peak whose axes are oblique. */
    cell->log_error = has_hidden_peak ? 2 * total_gain : log(total_error);
}

/* x is [dim][width], starting at the cell's first node. */
UND_VECTORISED static void summarize_cell(und_cubature_cell *cell, size_t dim,
                                          const double *log_values, const double *node_weights,
                                          const double *x, size_t width)
{
    const size_t node_count = node_strides[dim];
    size_t best = node_count / 2;
    for (size_t n = 0; n < node_count; n++)
        best = log_values[n] > log_values[best] ? n : best;
    cell->best_node = get_node(cell, dim, best);
    cell->log_mass = log_values[best];
    cell->log_error = -INFINITY;
    if (isinf(log_values[best]))
        return;

    double values[MAX_NODE_COUNT], mass = 0, volume = 1;
#pragma omp simd
    for (size_t n = 0; n < node_count; n++)
        values[n] = und_exp(log_values[n] - log_values[best]);
    for (size_t n = 0; n < node_count; n++)
        mass += node_weights[n] * values[n];
    for (size_t i = 0; i < dim; i++, x += width) {
        double sum = 0, squared_sum = 0;
        for (size_t n = 0; n < node_count; n++) {
            sum += node_weights[n] * values[n] * (x[n] - x[best]);
            squared_sum += node_weights[n] * values[n] * (x[n] - x[best]) * (x[n] - x[best]);
        }
        cell->mean[i] = x[best] + sum / mass;
        cell->variance[i] = squared_sum / mass - sum * sum / (mass * mass);
        volume *= cell->size[i];
    }
    estimate_error(cell, dim, log_values, values, best);
    cell->log_error += log_values[best] + log(volume);
    cell->log_mass += log(mass * volume);
}

typedef struct evaluation_job {
    const und_cubature *cubature;
    const size_t *cell_indices;
    size_t count;
} evaluation_job;

static void evaluate_batch(void *context, size_t batch)
{
    const evaluation_job *job = context;
    const size_t dim = job->cubature->prior->dim, node_count = node_strides[dim];
    const size_t end = und_smaller((batch + 1) * BATCH_CELL_COUNT, job->count);
    double node_weights[MAX_NODE_COUNT];
    for (size_t n = 0; n < node_count; n++) {
        node_weights[n] = 1;
        for (size_t a = 0; a < dim; a++)
            node_weights[n] *= simpson_weights[n / node_strides[a] % 3];
    }
    und_arena *scratch = und_arena_new();
    const und_tile tile = und_tile_new(scratch, dim, UND_LANES * node_count, (und_noise_key){{}});
    und_cubature_point *points = und_alloc(scratch, tile.width, sizeof *points);
    double *x = und_scratch(&tile, dim), *log_values = und_scratch(&tile, 1);
    for (size_t first = batch * BATCH_CELL_COUNT; first < end; first += UND_LANES) {
        const size_t count = und_smaller(UND_LANES, end - first);
        for (size_t c = 0; c < count; c++)
            for (size_t n = 0; n < node_count; n++)
                points[c * node_count + n] =
                    get_node(&job->cubature->cells[job->cell_indices[first + c]], dim, n);
        und_cubature_evaluate(job->cubature, &tile, points, x, log_values);
        for (size_t c = 0; c < count; c++)
            summarize_cell(&job->cubature->cells[job->cell_indices[first + c]], dim,
                           log_values + c * node_count, node_weights, x + c * node_count,
                           tile.width);
    }
    und_arena_free(scratch);
}

/* `fraction` is in [0, 1]. A component's cells grow geometrically away from its mean. */
static double compute_cell_edge(const und_data *prior, size_t axis, double fraction)
{
    if (prior->mixture)
        return sinh(asinh(und_cubature_radius) * (2 * fraction - 1));
    const und_span span = prior->support[axis];
    return span.lower + fraction * (span.upper - span.lower);
}

/* Returns the capacity of the cell array. */
static size_t create_initial_cells(und_cubature *cubature, und_arena *arena)
{
    const und_data *prior = cubature->prior;
    const size_t component_count = prior->mixture ? prior->mixture->count : 1;
    const double budget = pow(INITIAL_CELL_COUNT / (double)component_count, 1 / (double)prior->dim);
    const size_t side =
        2 * (size_t)round(fmin(fmax(budget, MIN_AXIS_CELL_COUNT), MAX_AXIS_CELL_COUNT) / 2);
    cubature->cell_count = component_count;
    for (size_t a = 0; a < prior->dim; a++)
        cubature->cell_count *= side;
    const size_t capacity = cubature->cell_count + MAX_ADDED_CELL_COUNT;
    cubature->cells = und_take(arena, capacity, sizeof *cubature->cells);
    for (size_t c = 0; c < cubature->cell_count; c++) {
        und_cubature_cell cell = {};
        size_t index = c;
        for (size_t a = 0; a < prior->dim; a++, index /= side) {
            cell.lower[a] = compute_cell_edge(prior, a, (double)(index % side) / (double)side);
            cell.size[a] = compute_cell_edge(prior, a, (double)(index % side + 1) / (double)side) -
                           cell.lower[a];
        }
        cell.best_node.component = index;
        cubature->cells[c] = cell;
    }
    return capacity;
}

static double compute_log_integral(const und_cubature *cubature)
{
    double max_log_mass = -INFINITY, sum = 0;
    for (size_t c = 0; c < cubature->cell_count; c++)
        max_log_mass = fmax(max_log_mass, cubature->cells[c].log_mass);
    for (size_t c = 0; isfinite(max_log_mass) && c < cubature->cell_count; c++)
        sum += und_exp(cubature->cells[c].log_mass - max_log_mass);
    return isfinite(max_log_mass) ? max_log_mass + log(sum) : max_log_mass;
}

double und_cubature_integrate(und_cubature *cubature, und_arena *arena)
{
    const size_t capacity = create_initial_cells(cubature, arena);
    size_t *indices = und_take(arena, 2 * capacity, sizeof *indices);
    evaluation_job job = {cubature, indices, cubature->cell_count};
    for (size_t c = 0; c < job.count; c++)
        indices[c] = c;
    double log_integral = 0;
    for (size_t round = 1; job.count; round++) {
        und_parallel_for(und_divide_up(job.count, BATCH_CELL_COUNT), evaluate_batch, &job);
        log_integral = compute_log_integral(cubature);
        const double threshold = log_integral + log(cell_tolerances[cubature->prior->dim]);
        const size_t cell_count = round < MAX_ROUND_COUNT ? cubature->cell_count : 0;
        job.count = 0;
        for (size_t c = 0; c < cell_count && cubature->cell_count < capacity; c++) {
            und_cubature_cell *cell = &cubature->cells[c];
            if (!(cell->log_error > threshold))
                continue;
            cell->size[cell->split_axis] /= 2;
            und_cubature_cell *upper_half = &cubature->cells[cubature->cell_count];
            *upper_half = *cell;
            upper_half->lower[cell->split_axis] += cell->size[cell->split_axis];
            indices[job.count++] = c;
            indices[job.count++] = cubature->cell_count++;
        }
    }
    double error = 0;
    for (size_t c = 0; c < cubature->cell_count; c++)
        error += exp(cubature->cells[c].log_error - log_integral);
    return error;
}
