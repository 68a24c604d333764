/* Reads or simulates observations, and defines the guide's output datasets. */
#include "guides/common/observation.h"

#include <math.h>
#include <undiffuse/categorical.h>
#include <undiffuse/matrix.h>

/* Forks the noise key, because the exact prior also draws examples, and those must be independent
 * of the observed ones. */
static und_tile fork_observation_tile(const und_tile *tile, size_t dim)
{
    und_tile forked = und_tile_new(tile->scratch, dim, tile->width, tile->noise.key);
    forked.noise.particle = tile->noise.particle;
    forked.noise.key = und_noise_key_fork(tile->noise.key, "observation", 0);
    return forked;
}

static void read_ground_truth(const void *fields, const und_tile *tile, double *x)
{
    const observation *self = fields;
    und_tile observation_tile = fork_observation_tile(tile, self->data->dim);
    und_data_take_held_out(self->data, &observation_tile, x);
    und_data_to_own_units(self->data, tile->width, x, x);
}

static void select_coordinates(const observation *self, size_t width, const double *x, double *y)
{
    for (size_t j = 0; j < self->measurement_count; j++)
        und_scale(width, 1, x + self->indices[j] * width, y + j * width);
}

void get_measurements(const void *fields, const und_tile *tile, double *y)
{
    const observation *self = fields;
    const size_t width = tile->width;
    if (self->observed_data.count && !self->observed_data.read) { /* a dry run */
        und_fill(self->measurement_count * width, 0, y);
        return;
    }
    if (self->observed_spec) {
        const bool has_full_states = self->observed_data.dim != self->measurement_count;
        double *values = has_full_states ? und_scratch(tile, self->observed_data.dim) : y;
        und_tile observation_tile = fork_observation_tile(tile, self->observed_data.dim);
        und_data_take(&self->observed_data, &observation_tile, values);
        und_data_to_own_units(&self->observed_data, width, values, values);
        if (has_full_states)
            select_coordinates(self, width, values, y);
        return;
    }
    double *truth = und_scratch(tile, self->data->dim);
    double *noise = und_scratch(tile, self->measurement_count);
    read_ground_truth(self, tile, truth);
    if (self->indices)
        select_coordinates(self, width, truth, y);
    else
        und_matrix_apply(self->measurement_count, self->data->dim, self->matrix, false, width,
                         truth, y);
    und_tile observation_tile = fork_observation_tile(tile, self->data->dim);
    und_normals(&observation_tile.noise, UND_DRAW_GUIDE, self->measurement_count, width, noise);
    und_combine2(self->measurement_count * width, 1, y, self->std, noise, y);
}

/* Fills x with the measurements at the observed coordinates and the data's mean at the others. */
static void embed_measurements(const void *fields, const und_tile *tile, double *x)
{
    const observation *self = fields;
    const size_t width = tile->width;
    double *y = und_scratch(tile, self->measurement_count);
    get_measurements(self, tile, y);
    for (size_t i = 0; i < self->data->dim; i++)
        und_fill(width, self->data->mean[i], x + i * width);
    und_data_to_own_units(self->data, width, x, x);
    for (size_t i = 0; i < self->measurement_count * width; i++)
        if (!isnan(y[i]))
            x[self->indices[i / width] * width + i % width] = y[i];
}

static void compute_observed_values(const void *fields, const und_tile *tile, double *observed)
{
    const observation *self = fields;
    const und_linear_measurement *basis = &self->linear;
    const size_t width = tile->width;
    double *y = und_scratch(tile, self->measurement_count);
    get_measurements(self, tile, y);
    for (size_t j = 0; j < self->measurement_count; j++)
        for (size_t lane = 0; lane < width; lane++)
            y[j * width + lane] -= self->offset[j];
    if (basis->rows)
        und_matrix_apply(basis->count, self->measurement_count, self->transform, false, width, y,
                         observed);
    for (size_t j = 0; basis->indices && j < basis->count; j++)
        und_scale(width, self->transform[j], y + j * width, observed + j * width);
}

/* Returns the log-density of one observation y, minus that of its values in the basis. It consists
 * of the transform's Jacobian, and the density of the noise outside the range of the matrix. */
static double compute_log_offset(const observation *self, und_arena *arena)
{
    const und_linear_measurement *basis = &self->linear;
    const size_t m = self->measurement_count;
    double sum = 0;
    for (size_t j = 0; j < basis->count; j++)
        sum += basis->indices ? log(self->transform[j]) : -log(basis->singular_values[j]);
    if (basis->count == m || self->std == 0)
        return sum;

    const und_tile tile = und_tile_new(arena, self->data->dim, UND_LANES, (und_noise_key){{}});
    double *y = und_scratch(&tile, m), *observed = und_scratch(&tile, basis->count);
    get_measurements(self, &tile, y);
    compute_observed_values(self, &tile, observed);
    for (size_t k = 0; k < m; k++) {
        double residual = y[k * UND_LANES] - self->offset[k];
        for (size_t j = 0; j < basis->count; j++)
            residual -= self->transform[j * m + k] * pow(basis->singular_values[j], 2) *
                        observed[j * UND_LANES];
        sum -= pow(residual / self->std, 2) / 2;
    }
    return sum - (double)(m - basis->count) * log(sqrt(2 * M_PI) * self->std);
}

bool load_observations(observation *self, const und_setup *setup, bool allows_missing)
{
    und_setup observed_setup = *setup;
    observed_setup.allows_missing = allows_missing;
    self->data = setup->data;
    return !self->observed_spec ||
           und_make(&observed_setup, UND_DATA, &self->observed_spec, &self->observed_data);
}

static bool check_observations(const observation *self, const und_setup *setup)
{
    if (!self->observed_spec)
        return und_data_has_held_out(self->data) ||
               und_refuse(setup, nullptr,
                          "observed is not set and the data has no held-out examples to corrupt; "
                          "set observed, or set the data's test_fraction or test_path");
    const size_t dim = self->observed_data.dim;
    if (dim != self->measurement_count && !(self->indices && dim == self->data->dim))
        return und_refuse(setup, "observed",
                          "observed: each observation must have %zu values, but has %zu; one "
                          "observation is written {type: points, values: [[1, 2, ...]]}",
                          self->indices ? self->data->dim : self->measurement_count, dim);
    bool has_exact_bits = und_is_binomial_chain(setup->process) && self->std == 0;
    return !has_exact_bits || self->observed_data.binary ||
           und_refuse(setup, "observed",
                      "observed must contain only 0 and 1 for a binomial process with std = 0");
}

bool create_observation_guide(observation *self, const und_setup *setup, und_guide *guide)
{
    if (!check_observations(self, setup))
        return false;

    /* Averaged over many corrupted examples, the posteriors equal the data distribution. */
    guide->posterior = self->observed_spec ? nullptr : und_population(self->data);
    guide->particles = self->observed_data.count > 1 ? self->observed_data.count : 0;
    guide->outputs[0] =
        self->indices
            ? (und_guide_output){"observed",
                                 "observed values, with the data's mean at unobserved coordinates",
                                 UND_LIKE_A_STATE,
                                 self->data->dim,
                                 embed_measurements,
                                 self}
            : (und_guide_output){"observed",       "observed values",
                                 UND_MEASUREMENTS, self->measurement_count,
                                 get_measurements, self};
    if (!self->observed_spec)
        guide->outputs[1] =
            (und_guide_output){"truth",           "the held-out example that was corrupted",
                               UND_LIKE_A_STATE,  self->data->dim,
                               read_ground_truth, self};

    if (und_is_jump_process(setup->process))
        return create_symbol_guide(self, setup, guide);
    if (!build_measurement_basis(self, setup))
        return false;
    und_evidence evidence = und_evidence_create_linear(&self->linear, self->data->dim);
    evidence.observe = compute_observed_values;
    evidence.has_one_observation =
        self->observed_data.count == 1 && !self->observed_data.dequantized;
    if (evidence.has_one_observation)
        evidence.log_offset = compute_log_offset(self, setup->arena);
    if (!und_guide_by_evidence(&evidence, &self->guidance, setup, guide))
        return false;
    und_guidance_store_defaults(&self->guidance, guide);
    return true;
}

const und_param observation_params[] = {
    {.key = "observed",
     .type = UND_COMPONENT,
     .kind = UND_DATA,
     .offset = offsetof(observation, observed_spec),
     .help = "the observations, read in order; by default, corrupted held-out examples"},
    {.key = "guidance",
     .type = UND_INCLUDE,
     .offset = offsetof(observation, guidance),
     .table = und_guidance_params},
    {},
};
