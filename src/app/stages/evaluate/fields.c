/* A model's score, denoiser, log-density and divergence at given states, in original units. */
#include "app/sampler/exact_marginals.h"
#include "app/stages/evaluate/evaluate.h"

#include <math.h>

/* An exact divergence without a closed form costs one pullback for each dimension. */
enum { MAX_EXACT_DIVERGENCE_DIM = 128, DEFAULT_PROBE_COUNT = 16 };

static const und_output field_specs[UND_FIELD_COUNT] = {
    {.name = "score", .units = "1/" UND_DATA_UNITS, .long_name = "gradient of the log-density"},
    {.name = "denoised", .units = UND_DATA_UNITS, .long_name = "posterior mean of the clean data"},
    {.name = "log_density", .units = "nats", .long_name = "log-density"},
    {.name = "divergence",
     .units = "1/" UND_DATA_UNITS "^2",
     .long_name = "divergence of the score"},
    {.name = "divergence_se",
     .units = "1/" UND_DATA_UNITS "^2",
     .long_name = "standard error of divergence over Hutchinson's probes"},
};

static bool is_vector_field(und_field field)
{
    return field == UND_SCORE_FIELD || field == UND_DENOISED_FIELD;
}

/* With unequal scales the divergence in original units needs the diagonal of the Jacobian. */
static bool has_direct_divergence(const und_model *model, const und_data *data)
{
    for (size_t i = 1; data->scale && i < data->dim; i++)
        if (data->scale[i] != data->scale[0])
            return false;
    return model->has_divergence;
}

static void declare_fields(und_evaluation *self, und_stage *stage, und_field_outputs *fields,
                           const char *suffix)
{
    const und_setup *setup = self->setup;
    const und_model *model = fields->model;
    fields->is_recorded[UND_SCORE_FIELD] = true;
    fields->is_recorded[UND_DENOISED_FIELD] = und_has_gaussian_marginals(setup->process);
    fields->is_recorded[UND_LOG_DENSITY_FIELD] = model->has_log_density;
    fields->is_recorded[UND_DIVERGENCE_FIELD] =
        model->has_pullback || has_direct_divergence(model, setup->data);
    fields->is_recorded[UND_DIVERGENCE_SE_FIELD] = fields->probe_count > 0;
    for (und_field field = 0; field < UND_FIELD_COUNT; field++) {
        if (!fields->is_recorded[field])
            continue;
        und_output output = field_specs[field];
        output.name = und_format(setup->arena, "%s%s", output.name, suffix);
        if (*suffix)
            output.long_name = und_format(setup->arena, "exact %s", output.long_name);
        output.axes[0] = "time";
        output.axes[1] = "example";
        if (is_vector_field(field))
            und_stage_add_state_axes(stage, &output);
        fields->output_indices[field] = und_ensemble_add_particle_output(
            &self->ensemble,
            (und_particle_output){.outer_count = self->times.count,
                                  .particle_count = self->example_count,
                                  .inner_count = is_vector_field(field) ? setup->data->dim : 1,
                                  .particle_axis = 1,
                                  .output = und_add_output(stage->outputs, output)});
    }
}

bool und_evaluation_plan_fields(und_evaluation *self, und_stage *stage)
{
    const und_setup *setup = self->setup;
    const und_data *data = setup->data;
    const und_model *model = setup->model;
    if (self->probe_count != UND_UNSET && (self->probe_count < 2 || !model->has_pullback))
        return und_refuse(setup, "probes",
                          "probes = %zu must be at least 2, and needs a model with a "
                          "vector-Jacobian product; remove `probes`",
                          self->probe_count);
    if (self->probe_count == UND_UNSET && model->has_pullback &&
        !has_direct_divergence(model, data) && data->dim > MAX_EXACT_DIVERGENCE_DIM)
        self->probe_count = DEFAULT_PROBE_COUNT;
    und_stage_add_index_axis(stage, "example", self->example_count, "example index");
    self->fields = (und_field_outputs){
        .model = model, .probe_count = self->probe_count == UND_UNSET ? 0 : self->probe_count};
    declare_fields(self, stage, &self->fields, "");
    if (!data->mixture || !und_has_gaussian_marginals(setup->process))
        return true;

    if (!und_mixture_model(data->mixture, setup, &self->exact_model))
        return false;
    for (size_t i = 0; i < self->times.count; i++)
        if (self->instants[i].sigma == 0 && self->exact_model.smallest_scale == 0)
            return true;
    self->exact_fields.model = &self->exact_model;
    declare_fields(self, stage, &self->exact_fields, "_exact");
    return true;
}

double *und_evaluate_denoiser(const und_model *model, und_tile *tile, const und_instant *at,
                              const double *x, const double *score)
{
    /* Tweedie's formula amplifies the score's rounding error by the noise level. */
    constexpr double max_noise_level = 1e3;
    double *denoised = und_scratch(tile, tile->dim);
    if (at->sigma < max_noise_level * at->alpha)
        und_combine2(tile->dim * tile->width, 1 / at->alpha, x, at->sigma * at->sigma / at->alpha,
                     score, denoised);
    else
        und_model_blend(model, tile, at, (und_blend){.clean = 1},
                        (und_query){.x = x, .out = denoised});
    return denoised;
}

/* Sets probe[dim][width] to a coordinate axis, or to random signs. */
static void fill_probe(const und_tile *tile, bool is_random, size_t index, double *probe)
{
    const size_t size = tile->dim * tile->width;
    if (!is_random) {
        und_fill(size, 0, probe);
        und_fill(tile->width, 1, probe + index * tile->width);
        return;
    }
    und_noise noise = tile->noise;
    noise.step = (uint32_t)index;
    und_uniforms(&noise, UND_DRAW_PROBE, tile->dim, tile->width, probe);
    for (size_t i = 0; i < size; i++)
        probe[i] = probe[i] < 0.5 ? -1 : 1;
}

/* Computes the divergence from the quadratic forms of the Jacobian in original units: their sum
 * over the coordinate axes, or their mean over random probes. */
static void compute_probed_divergence(const und_field_outputs *fields, const und_data *data,
                                      und_tile *tile, const und_instant *at, const double *x,
                                      double *const values[UND_FIELD_COUNT])
{
    const size_t dim = tile->dim, width = tile->width;
    const size_t count = fields->probe_count ? fields->probe_count : dim;
    double *probe = und_scratch(tile, dim), *forms = und_scratch(tile, 1);
    und_moments *moments = und_alloc(tile->scratch, width, sizeof *moments);
    const und_query query = {.x = x,
                             .out = und_scratch(tile, dim),
                             .probes = 1,
                             .cotangent = probe,
                             .pullback = und_scratch(tile, dim)};
    for (size_t index = 0; index < count; index++) {
        fill_probe(tile, fields->probe_count, index, probe);
        for (size_t i = 0; i < dim; i++)
            und_scale(width, 1 / und_data_get_unit_scale(data, i), probe + i * width,
                      probe + i * width);
        und_model_blend(fields->model, tile, at, (und_blend){.score = 1}, query);
        und_fill(width, 0, forms);
        for (size_t row = 0; row < dim * width; row += width) {
#pragma omp simd
            for (size_t lane = 0; lane < width; lane++)
                forms[lane] += probe[row + lane] * query.pullback[row + lane];
        }
        for (size_t lane = 0; lane < tile->count; lane++)
            und_moments_add(moments + lane, forms + lane, 1);
    }
    for (size_t lane = 0; lane < tile->count; lane++) {
        const und_estimate mean = und_moments_get_mean(moments + lane);
        values[UND_DIVERGENCE_FIELD][lane] = mean.value * (fields->probe_count ? 1 : (double)dim);
        values[UND_DIVERGENCE_SE_FIELD][lane] = mean.se;
    }
}

static const double *record_model_fields(const und_evaluation *self,
                                         const und_field_outputs *fields, und_tile_context *context,
                                         size_t time_index, const double *x)
{
    const und_data *data = self->setup->data;
    const und_instant *at = self->instants + time_index;
    und_tile *tile = &context->tile;
    const size_t dim = tile->dim, width = tile->width;
    double *values[UND_FIELD_COUNT];
    for (und_field field = 0; field < UND_FIELD_COUNT; field++)
        values[field] = und_scratch(tile, is_vector_field(field) ? dim : 1);
    const bool is_direct = !fields->probe_count && has_direct_divergence(fields->model, data);
    const und_query query = {
        .x = x,
        .out = und_scratch(tile, dim),
        .divergence = is_direct ? values[UND_DIVERGENCE_FIELD] : nullptr,
        .log_density = fields->model->has_log_density ? values[UND_LOG_DENSITY_FIELD] : nullptr};
    und_model_blend(fields->model, tile, at, (und_blend){.score = 1}, query);

    for (size_t i = 0; i < dim; i++)
        und_scale(width, 1 / und_data_get_unit_scale(data, i), query.out + i * width,
                  values[UND_SCORE_FIELD] + i * width);
    if (fields->is_recorded[UND_DENOISED_FIELD])
        und_data_to_own_units(data, width,
                              und_evaluate_denoiser(fields->model, tile, at, x, query.out),
                              values[UND_DENOISED_FIELD]);
    const double log_jacobian = und_data_log_jacobian(data);
    for (size_t lane = 0; query.log_density && lane < width; lane++)
        query.log_density[lane] += log_jacobian;
    if (is_direct)
        und_scale(width, pow(und_data_get_unit_scale(data, 0), -2), query.divergence,
                  query.divergence);
    else if (fields->is_recorded[UND_DIVERGENCE_FIELD])
        compute_probed_divergence(fields, data, tile, at, x, values);

    for (und_field field = 0; field < UND_FIELD_COUNT; field++)
        if (fields->is_recorded[field])
            und_tile_context_record(context, fields->output_indices[field], time_index, 0,
                                    is_vector_field(field) ? dim : 1, values[field]);
    return query.out;
}

const double *und_evaluation_record_fields(const und_evaluation *self, und_tile_context *context,
                                           size_t time_index, const double *x)
{
    if (self->exact_fields.model)
        record_model_fields(self, &self->exact_fields, context, time_index, x);
    return record_model_fields(self, &self->fields, context, time_index, x);
}
