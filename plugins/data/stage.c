/* The final states of an earlier stage, in order. */
#include <undiffuse/plugin.h>

#include <math.h>
#include <string.h>

typedef struct stage {
    const char *name;
    und_data source;       /* for its dimension and scaling */
    const double *samples; /* [count][dim], in original units */
} stage;

static int32_t read_final_state(const void *self, size_t row, const und_noise *, double *x)
{
    const stage *data = self;
    und_data_to_working_scale(&data->source, 1, data->samples + row * data->source.dim, x);
    return UND_NO_LABEL;
}

/* Reads `settings` because the recorded times may omit the end time, and a dry run has none. */
static bool read_end_time(const und_node *settings, double *t, und_error *error)
{
    const und_node *t_end = und_node_get(settings, "t_end");
    const und_node *final_denoise = und_node_get(settings, "final_denoise");
    *t = 0;
    return t_end && ((final_denoise && strcmp(final_denoise->text, "true") == 0) ||
                     und_node_real(t_end, t, error));
}

static bool has_only_symbols(const und_result *samples)
{
    for (size_t i = 0; samples->values && i < samples->count; i++) {
        const double value = samples->values[i];
        if (!(value >= 0 && value < (double)samples->data->symbol_count && value == floor(value)))
            return false;
    }
    return true;
}

static bool create_stage(void *fields, const und_setup *setup, und_data *data)
{
    stage *self = fields;
    und_result samples;
    if (!und_read_result(setup, nullptr, self->name, "samples", &samples))
        return false;
    if (!samples.count || !read_end_time(samples.settings, &data->t, setup->error))
        return und_refuse(setup, "stage",
                          "stage \"%s\" records no final states; name a `simulate` stage whose "
                          "record.samples is not 0",
                          self->name);

    const und_data *source = samples.data;
    self->source = *source;
    self->samples = samples.values;
    data->dim = source->dim;
    data->image = source->image;
    data->names = source->names;
    data->shift = source->shift;
    data->scale = source->scale;
    data->binary =
        source->binary && (!samples.values || und_all_bits(samples.count, samples.values));
    /* Only a run that ends at t = 0 is free of masks. */
    if (data->t == 0 && has_only_symbols(&samples)) {
        data->symbol_count = source->symbol_count;
        data->symbol_names = source->symbol_names;
    }
    data->simulated = true;
    data->count = samples.shape[0];
    data->read = samples.values ? read_final_state : nullptr;
    return true;
}

static const und_param stage_params[] = {
    {.key = "stage",
     .type = UND_STAGE_REFERENCE,
     .offset = offsetof(stage, name),
     .required = true,
     .help = "the name of an earlier `simulate` stage"},
    {},
};

const und_plugin undiffuse_plugin = {
    .abi_version = UND_ABI_VERSION,
    .kind = UND_DATA,
    .name = "stage",
    .summary = "the final states of an earlier stage, in order",
    .params = stage_params,
    .size = sizeof(stage),
    .create.data = create_stage,
};
