/* Builds the model around a plugin's backbone. */
#include "lib/nn/memory_plan.h"
#include "lib/nn/parameterizations/parameterization.h"
#include "lib/nn/tensors.h"

#include <math.h>
#include <undiffuse/objective.h>
#include <undiffuse/pretrained.h>

enum { DEFAULT_TILE_WIDTH = 128, DEFAULT_BATCH_SIZE = 512, DEFAULT_ITERATIONS = 20000 };
static constexpr double default_learning_rate = 3e-3;

/* The lowest frequency of the time features, in cycles over the normalized time range [0, 1]; it is
 * low enough to distinguish all times. The other features are its harmonics. */
static constexpr double base_time_frequency = 0.25;

/* Returns the index of the first parameterization of `kind` that supports the process, or
 * UND_NO_CHOICE. */
static int find_parameterization(const und_process *process, und_output_kind kind)
{
    for (int i = 0; und_parameterization_names[i]; i++) {
        const und_parameterization *candidate = und_parameterization_get(i);
        if (candidate->supports_process(process) &&
            (kind == UND_ANY_OUTPUT || candidate->output_kind == kind))
            return i;
    }
    return UND_NO_CHOICE;
}

static und_output_kind get_preferred_output_kind(const und_setup *setup)
{
    if (setup->objective)
        return setup->objective->output_kind;
    /* Only a reverse kernel is differentiable with respect to a learned schedule. */
    return setup->process->learns_beta ? UND_KERNEL_OUTPUT : UND_ANY_OUTPUT;
}

/* Returns nullptr and sets setup->error if no parameterization applies. */
static const und_parameterization *select_parameterization(int *output, const und_setup *setup)
{
    if (*output == UND_NO_CHOICE)
        *output = find_parameterization(setup->process, get_preferred_output_kind(setup));
    if (*output == UND_NO_CHOICE)
        *output = find_parameterization(setup->process, UND_ANY_OUTPUT);
    if (*output == UND_NO_CHOICE)
        und_refuse(setup, nullptr,
                   "training a network requires a closed-form q(x_t | x_0), which this process "
                   "lacks; use a linear process or a chain, or `model: spectral`");
    else if (!und_parameterization_get(*output)->supports_process(setup->process))
        und_refuse(
            setup, "output", "output = %s requires %s; remove `output`, or change the process",
            und_parameterization_names[*output], und_parameterization_get(*output)->requirement);
    else
        return und_parameterization_get(*output);
    return nullptr;
}

static bool resolve_input_settings(und_network_settings *settings, const und_setup *setup)
{
    if (settings->time == UND_NO_CHOICE)
        settings->time = UND_TIME_EMBEDDING;
    if (settings->time == UND_TIME_STEPS && !und_is_chain(setup->process))
        return und_refuse(setup, "time",
                          "time = steps requires a chain, but the process is in continuous time; "
                          "use `time: bumps`");
    if (settings->time_features % 2)
        return und_refuse(
            setup, "time_features",
            "time_features = %zu must be even, since the features are sine and cosine pairs",
            settings->time_features);
    if (!settings->labels)
        return settings->classes == UND_UNSET ||
               und_refuse(setup, "classes",
                          "classes = %zu requires `labels: true`; set it, or remove `classes`",
                          settings->classes);
    if (settings->classes == UND_UNSET)
        settings->classes = setup->data->classes;
    return settings->classes ||
           und_refuse(setup, "labels",
                      "labels = true, but the data has no classes; remove `labels`");
}

/* Pools the moments over each channel of an image, so that a convolution's input has the same scale
 * at every pixel. A constant coordinate gets the minimum standard deviation of the others. */
static void compute_data_moments(und_network *network, const und_data *data)
{
    const size_t channel_size = data->image.channels ? data->dim / data->image.channels : 1;
    double min_std = INFINITY;
    for (size_t first = 0; first < data->dim; first += channel_size) {
        double mean = 0;
        double variance = 0;
        for (size_t i = first; i < first + channel_size; i++)
            mean += data->mean[i] / channel_size;
        for (size_t i = first; i < first + channel_size; i++)
            variance += (data->variance[i] + pow(data->mean[i] - mean, 2)) / channel_size;
        und_fill(channel_size, mean, network->mean + first);
        und_fill(channel_size, sqrt(variance), network->std + first);
        if (variance > 0)
            min_std = fmin(min_std, sqrt(variance));
    }
    for (size_t i = 0; i < data->dim; i++)
        if (!(network->std[i] > 0))
            network->std[i] = isfinite(min_std) ? min_std : 1;
}

static void encode_one_hot_labels(const und_layer *layer, const und_layer_call *call)
{
    for (size_t row = 0; row < layer->rows; row++)
        for (size_t lane = 0; lane < call->width; lane++)
            call->out[row * call->width + lane] = call->tile->label[lane] == (int32_t)row;
}

static void add_input_layers(und_network *network, const und_data *data)
{
    const und_network_settings *settings = network->settings;
    const size_t input_count = und_larger(network->input_symbol_count, 1);
    und_layer state = {
        .rows = input_count * data->dim, .image = data->image, .follows_state = true};
    state.image.channels *= input_count;
    network->state = und_add_layer(network, state);
    network->phase = und_add_layer(network, (und_layer){.rows = 1, .time_only = true});
    if (settings->labels)
        network->label = und_add_layer(
            network, (und_layer){.rows = settings->classes, .forward = encode_one_hot_labels});
    if (settings->time == UND_TIME_EMBEDDING) {
        size_t frequency_count = settings->time_features / 2;
        double *frequencies = und_alloc(network->arena, frequency_count, sizeof *frequencies);
        for (size_t i = 0; i < frequency_count; i++)
            frequencies[i] = base_time_frequency * (i + 1);
        network->time = und_sinusoids(network, network->phase, frequencies, frequency_count);
    }
}

und_network *und_network_new(und_network_settings *settings, const und_setup *setup,
                             und_model *model)
{
    const und_data *data = setup->data;
    und_network *network = und_alloc(setup->arena, 1, sizeof *network);
    *network = (und_network){
        .arena = setup->arena,
        .settings = settings,
        .model = model,
        .head = select_parameterization(&settings->output, setup),
        .process = setup->process,
        .dim = data->dim,
        .mean = und_alloc(setup->arena, data->dim, sizeof(double)),
        .std = und_alloc(setup->arena, data->dim, sizeof(double)),
        .width = DEFAULT_TILE_WIDTH,
        .batch = DEFAULT_BATCH_SIZE,
        .iterations = DEFAULT_ITERATIONS,
        .learning_rate = default_learning_rate,
    };
    compute_data_moments(network, data);
    if (!network->head || !resolve_input_settings(settings, setup) ||
        !network->head->attach(network, setup, model))
        return nullptr;
    add_input_layers(network, data);
    return network;
}

size_t und_network_get_evaluation_width(const und_network *network)
{
    return network->head->evaluation_width ? network->head->evaluation_width
                                           : und_network_get_pass_width(network);
}

bool und_network_finish(und_network *network, const und_layer *output, const und_setup *setup)
{
    const size_t output_rows =
        network->output_count * (network->sequence_length ? 1 : network->dim);
    und_network_check(network, output->rows == output_rows,
                      "the output layer has %zu rows, but output_count * dim = %zu", output->rows,
                      output_rows);
    und_network_require(network, output->follows_weights, "the output layer depends on no weights");
    und_network_collect_tensors(network);
    if (network->fault)
        return und_refuse(setup, nullptr, "this model's plugin built an invalid network: %s",
                          network->fault);
    network->output = output;
    und_network_plan_memory(network);
    double float_count = (double)network->weight_count +
                         (double)network->shared_rows * und_network_get_evaluation_width(network);
    if (!und_check_memory(float_count * sizeof(float), "this network", setup->error))
        return false;

    network->weights = und_alloc(setup->arena, network->weight_count, sizeof(float));
    und_model *model = network->model;
    network->model = nullptr;
    model->self = network;
    model->network = network;
    model->untrained = true;
    model->width = network->width;
    model->classes = network->label ? network->label->rows : 0;
    return true;
}
