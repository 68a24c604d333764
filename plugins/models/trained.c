/* A network stored by a `train` stage, in this run or in another result file. */
#include <undiffuse/base.h>
#include <undiffuse/categorical.h>
#include <undiffuse/plugin.h>

#include <math.h>

enum { COMPARED_TIME_COUNT = 16 };
static constexpr double relative_tolerance = 1e-9;

typedef struct trained {
    const char *stage, *file;
    const und_node *architecture;
} trained;

/* The outputs of the training stage. All but the weights are shaped like one state. */
typedef struct training_outputs {
    und_result weights, mean, std, shift, scale;
} training_outputs;

static bool read_training_outputs(const trained *self, const und_setup *setup,
                                  training_outputs *stored)
{
    if (!und_read_result(setup, self->file, self->stage, "weights", &stored->weights))
        return false;
    const char *names[] = {"input_mean", "input_std", "data_shift", "data_scale"};
    und_result *results[] = {&stored->mean, &stored->std, &stored->shift, &stored->scale};
    for (size_t i = 0; i < sizeof names / sizeof *names; i++) {
        if (!und_read_result(setup, self->file, self->stage, names[i], results[i]))
            return false;
        if (!results[i]->count || results[i]->count != stored->mean.count)
            return und_refuse(
                setup, "stage",
                "the stored %s is corrupt (%zu values; input_mean has %zu); rerun the train stage",
                names[i], results[i]->count, stored->mean.count);
    }
    return true;
}

static bool is_nearly_equal(double a, double b)
{
    return a == b || fabs(a - b) <= relative_tolerance * fmax(fabs(a), fabs(b));
}

/* Maps a data coordinate to a stored coordinate. For an image of a different size, that is the
 * first coordinate of the same channel. */
static size_t map_to_stored_index(const training_outputs *stored, const und_data *data,
                                  size_t index)
{
    if (stored->mean.count == data->dim)
        return index;
    const size_t channels = data->image.channels;
    return index / (data->dim / channels) * (stored->mean.count / channels);
}

static double get_stored_value(const und_result *result, const double *dry_run_values,
                               double fallback, size_t index)
{
    if (result->values)
        return result->values[index];
    return dry_run_values ? dry_run_values[index] : fallback;
}

static bool check_data(const trained *self, const und_setup *setup, const training_outputs *stored)
{
    const und_data *data = setup->data;
    bool is_image = stored->mean.rank == 3 && stored->mean.shape[0] == data->image.channels;
    if (!is_image && stored->mean.count != data->dim)
        return und_refuse(
            setup, "stage",
            "stage \"%s\" was trained on data with %zu coordinates, and this has %zu; "
            "use the same data",
            self->stage, stored->mean.count, data->dim);
    const und_data *source = stored->weights.data;
    for (size_t i = 0; i < data->dim; i++) {
        size_t j = map_to_stored_index(stored, data, i);
        double shift = get_stored_value(&stored->shift, source ? source->shift : nullptr, 0, j);
        double scale = get_stored_value(&stored->scale, source ? source->scale : nullptr, 1, j);
        if (!is_nearly_equal(shift, data->shift ? data->shift[i] : 0) ||
            !is_nearly_equal(scale, data->scale ? data->scale[i] : 1))
            return und_refuse(setup, "stage",
                              "stage \"%s\" was trained on data with a different scaling (shift %g "
                              "and scale %g in coordinate %zu); use that stage's data, and specify "
                              "any other examples with `start`",
                              self->stage, shift, scale, i);
    }
    return true;
}

static bool has_same_kind(const und_process *a, const und_process *b)
{
    return und_have_equal_properties(a, b) && a->t_max == b->t_max &&
           is_nearly_equal(a->base_rate, b->base_rate);
}

static bool has_same_marginals(const und_process *a, const und_process *b)
{
    const size_t count = und_is_chain(a) ? a->steps : COMPARED_TIME_COUNT;
    for (size_t i = 1; i <= count; i++) {
        double t = und_is_chain(a) ? (double)i : a->t_max * i / count;
        und_instant first = und_process_at(a, t);
        und_instant second = und_process_at(b, t);
        if (!is_nearly_equal(first.alpha, second.alpha) ||
            !is_nearly_equal(first.sigma, second.sigma))
            return false;
    }
    return true;
}

/* In a dry run beta->values is nullptr, so only the length is compared. */
static bool has_same_beta(const und_process *process, const und_result *beta)
{
    bool is_same = beta->count == process->steps;
    for (size_t i = 0; is_same && beta->values && i < beta->count; i++)
        is_same = is_nearly_equal(beta->values[i], process->beta[i + 1]);
    return is_same;
}

static bool check_process(const trained *self, const und_setup *setup, const und_node *spec)
{
    und_process original;
    und_result beta = {};
    if (!und_make(setup, UND_PROCESS, &spec, &original) ||
        (original.learns_beta && !und_read_result(setup, self->file, self->stage, "beta", &beta)))
        return false;
    const und_process *process = setup->process;
    bool is_same = has_same_kind(&original, process) &&
                   (original.learns_beta ? has_same_beta(process, &beta)
                                         : has_same_marginals(&original, process));
    return is_same ||
           und_refuse(setup, "stage",
                      "stage \"%s\" was trained under a different process (%s, with the parameters "
                      "in its `settings`); remove `process` here, or make it the same",
                      self->stage, und_node_type(spec));
}

static bool load_weights(const trained *self, const und_setup *setup,
                         const training_outputs *stored, und_network *network)
{
    if (!network)
        return und_refuse(setup, "stage",
                          "the model in the `settings` of stage \"%s\" is not a network; rerun the "
                          "train stage",
                          self->stage);
    und_error error = {};
    if (!und_network_load_weights(network, &stored->weights, &error))
        return und_refuse(
            setup, "stage",
            "the weights of stage \"%s\" do not fit its network on this data: %s; use "
            "data of the shape that it was trained on, or rerun the train stage",
            self->stage, error.message);
    if (!stored->mean.values)
        return true;
    bool is_valid = true;
    for (size_t i = 0; i < network->dim; i++) {
        network->mean[i] = stored->mean.values[map_to_stored_index(stored, setup->data, i)];
        network->std[i] = stored->std.values[map_to_stored_index(stored, setup->data, i)];
        is_valid &= isfinite(network->mean[i]) && isfinite(network->std[i]) && network->std[i] > 0;
    }
    return is_valid ||
           und_refuse(setup, "stage",
                      "the input statistics of stage \"%s\" are corrupt; rerun the train stage",
                      self->stage);
}

/* A network that was stored without a `base` key has the diagonal one. */
static bool create_network(const und_setup *setup, const und_node **architecture, und_model *model)
{
    const und_node *stored = *architecture;
    if (!und_make(setup, UND_MODEL, architecture, model))
        return false;
    if (!model->network || !model->network->base || und_node_get(stored, "base"))
        return true;
    *architecture =
        und_node_with(setup->arena, *architecture, "base", und_node_text(setup->arena, "diagonal"));
    return und_make(setup, UND_MODEL, architecture, model);
}

static bool load_base(const trained *self, const und_setup *setup, und_network *network)
{
    und_result stored;
    if (!network->base)
        return true;
    return und_read_result(setup, self->file, self->stage, "base", &stored) &&
           (und_network_load_base(network, &stored, setup) ||
            und_refuse(setup, "stage",
                       "the base of stage \"%s\" is corrupt, or is not for %zu coordinates; rerun "
                       "the train stage",
                       self->stage, network->dim));
}

static bool create_trained(void *fields, const und_setup *setup, und_model *model)
{
    const trained *self = fields;
    training_outputs stored;
    if (!read_training_outputs(self, setup, &stored) || !check_data(self, setup, &stored))
        return false;
    const und_node *process = und_node_get(stored.weights.settings, "process");
    const und_node *architecture = und_node_get(stored.weights.settings, "architecture");
    if (!architecture)
        architecture = und_node_get(stored.weights.settings, "model");
    /* The host removes stored components that read files. */
    if (self->architecture && architecture)
        return und_refuse(setup, "architecture",
                          "stage \"%s\" stores its own architecture; remove `architecture`",
                          self->stage);
    if (self->architecture)
        architecture = self->architecture;
    else if (!process || !architecture)
        return und_refuse(
            setup, "stage",
            "stage \"%s\": attribute `settings` has no `%s` key; rerun the train stage, or set "
            "`architecture` if the network was loaded from a path",
            self->stage, process ? "model" : "process");
    if ((process && !check_process(self, setup, process)) ||
        !create_network(setup, &architecture, model) ||
        !load_weights(self, setup, &stored, model->network) ||
        !load_base(self, setup, model->network))
        return false;
    if (model->predict_symbols)
        model->support = UND_CATEGORICAL_SUPPORT;
    model->untrained = false;
    model->network->architecture = architecture;
    return true;
}

static const und_param trained_params[] = {
    {.key = "stage",
     .type = UND_STAGE_REFERENCE,
     .offset = offsetof(trained, stage),
     .required = true,
     .help = "the name of the `train` stage"},
    {.key = UND_RESULT_FILE_KEY,
     .type = UND_PATH,
     .offset = offsetof(trained, file),
     .help = "the result file that contains the stage; by default this run's"},
    {.key = "architecture",
     .type = UND_COMPONENT,
     .kind = UND_MODEL,
     .offset = offsetof(trained, architecture),
     .help = "with `file`: the model that was trained, if it has a path, since paths in a result "
             "file are not trusted"},
    {},
};

const und_plugin undiffuse_plugin = {
    .abi_version = UND_ABI_VERSION,
    .kind = UND_MODEL,
    .name = "trained",
    .summary = "the network that a `train` stage stored",
    .params = trained_params,
    .size = sizeof(trained),
    .create.model = create_trained,
};
