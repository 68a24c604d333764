/* Multiplies the model's density by a function r, given as a formula for log r. */
#include <undiffuse/formula.h>
#include <undiffuse/plugin.h>

#include <math.h>

typedef struct formula_guide {
    const und_node *log_r_spec;
    und_guidance guidance;
    const und_data *data;
    const und_formula *log_r; /* with its gradient */
} formula_guide;

/* Returns [1 + dim][width]: log r, then its gradient in normalized units. */
static double *evaluate_log_r(const formula_guide *self, const und_tile *tile, const double *x)
{
    const und_data *data = self->data;
    double *x_original = und_scratch(tile, data->dim);
    double *values = und_scratch(tile, 1 + data->dim);
    und_data_to_own_units(data, tile->width, x, x_original);
    und_formula_evaluate(self->log_r, tile, x_original, values);
    for (size_t i = 0; data->scale && i < data->dim; i++)
        und_scale(tile->width, data->scale[i], values + (1 + i) * tile->width,
                  values + (1 + i) * tile->width);
    return values;
}

/* r is 0 where the formula is undefined. */
static void compute_log_likelihood(const void *fields, const und_tile *tile, const double *, double,
                                   const double *x, double *log_r, double *gradient)
{
    const size_t width = tile->width;
    const double *values = evaluate_log_r(fields, tile, x);
    for (size_t lane = 0; lane < width; lane++)
        log_r[lane] = isfinite(values[lane]) ? values[lane] : -INFINITY;
    for (size_t i = 0; i < tile->dim * width; i++)
        gradient[i] = isfinite(values[width + i]) ? values[width + i] : 0;
}

static bool create_formula(void *fields, const und_setup *setup, und_guide *guide)
{
    formula_guide *self = fields;
    const und_data *data = self->data = setup->data;
    const und_formula *log_r =
        und_formula_read(self->log_r_spec, data->dim, false, setup->arena, setup->error);
    if (!log_r)
        return false;
    if (und_formula_count(log_r) != 1)
        return und_refuse(setup, "log_r", "log_r must be one formula, not a list of %zu",
                          und_formula_count(log_r));
    self->log_r = und_formula_with_gradient(log_r, setup->arena);
    const und_evidence evidence = {
        .self = self, .weigh = compute_log_likelihood, .is_unsmoothed = true};
    if (!und_guide_by_evidence(&evidence, &self->guidance, setup, guide))
        return false;
    und_guidance_store_defaults(&self->guidance, guide);
    return true;
}

static const und_param formula_params[] = {
    {.key = "log_r",
     .type = UND_ANY,
     .offset = offsetof(formula_guide, log_r_spec),
     .required = true,
     .help = "log r, up to a constant, as a formula in x1, x2, ... in original units"},
    {.key = "guidance",
     .type = UND_INCLUDE,
     .offset = offsetof(formula_guide, guidance),
     .table = und_guidance_params},
    {},
};

const und_plugin undiffuse_plugin = {
    .abi_version = UND_ABI_VERSION,
    .kind = UND_GUIDE,
    .name = "formula",
    .summary = "samples from the model's density multiplied by a function",
    .params = formula_params,
    .size = sizeof(formula_guide),
    .create.guide = create_formula,
};
