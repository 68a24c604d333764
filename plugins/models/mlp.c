/* A multilayer perceptron. */
#include <undiffuse/base.h>
#include <undiffuse/plugin.h>

#include <math.h>

enum { MAX_UNITS = 1 << 16, MAX_LAYERS = 1000 };

/* Above this layer width, the default learning rate is scaled by reference_units / width. */
static constexpr double reference_units = 128;

typedef struct mlp {
    und_array hidden;
    int activation, base;
    size_t octaves;
    und_network_settings settings;
} mlp;

/* A fitted base leaves little to learn from few rows, and a layer narrower than the state could
 * not correct every coordinate. */
static und_array choose_widths(const und_network *network, const und_setup *setup)
{
    enum { LAYER_COUNT = 3, MIN_UNITS = 64, MAX_DEFAULT_UNITS = 512, MAX_FEW_ROWS = 1000 };
    const size_t row_count = setup->data->count;
    size_t units = (size_t)reference_units;
    if (network->base && row_count && row_count <= MAX_FEW_ROWS)
        units = MIN_UNITS;
    else if (network->base)
        units = und_smaller(und_larger(und_round_up(network->dim, MIN_UNITS), units),
                            MAX_DEFAULT_UNITS);
    double *widths = und_take(setup->arena, LAYER_COUNT, sizeof *widths);
    und_fill(LAYER_COUNT, (double)units, widths);
    return (und_array){.values = widths, .count = LAYER_COUNT, .rank = 1, .shape = {LAYER_COUNT}};
}

static bool create_mlp(void *fields, const und_setup *setup, und_model *model)
{
    mlp *self = fields;
    if (self->hidden.rank > 1 || self->hidden.count > MAX_LAYERS)
        return und_refuse(
            setup, "hidden",
            "hidden must be a flat list of at most %d widths, but has rank %zu and %zu values",
            MAX_LAYERS, self->hidden.rank, self->hidden.count);
    und_network *network = und_network_new(&self->settings, setup, model);
    if (!network || !und_network_select_base(network, &self->base, setup))
        return false;
    if (!self->hidden.rank && !self->hidden.count)
        self->hidden = choose_widths(network, setup);

    und_dense_shape shape = {
        .inputs = {network->state, und_octaves(network, self->octaves), network->label,
                   network->time},
        .activation = self->activation,
    };
    double max_width = reference_units;
    for (size_t i = 0; i < self->hidden.count; i++) {
        double units = self->hidden.values[i];
        if (units != floor(units))
            return und_refuse(setup, "hidden",
                              "hidden: a layer cannot have %g units; use an integer", units);
        max_width = fmax(max_width, units);
        shape.rows = (size_t)units;
        const und_layer *hidden =
            und_name_layer(network, und_dense(network, shape), "hidden.%zu", i);
        shape = (und_dense_shape){.inputs = {hidden}, .activation = self->activation};
    }
    network->learning_rate *= reference_units / max_width;
    return und_network_finish(network, und_readout(network, shape.inputs[0]), setup);
}

static const und_param mlp_params[] = {
    {.key = "hidden",
     .type = UND_REALS,
     .offset = offsetof(mlp, hidden),
     .bounds = UND_POSITIVE,
     .max = MAX_UNITS,
     .help = "the width of each hidden layer; by default three of 128, or for a table 64 to 512, "
             "depending on its numbers of rows and columns"},
    {.key = "activation",
     .type = UND_CHOICE,
     .offset = offsetof(mlp, activation),
     .fallback = "silu",
     .choices = und_activation_names,
     .help = "the activation function of the hidden layers"},
    {.key = "octaves",
     .type = UND_COUNT,
     .offset = offsetof(mlp, octaves),
     .fallback = "0",
     .max = UND_MAX_OCTAVES,
     .help = "the number of doubling frequencies at which sines and cosines of the state are added "
             "as inputs, to resolve small scales"},
    {.key = "base", .type = UND_INCLUDE, .offset = offsetof(mlp, base), .table = und_base_params},
    {.key = "network",
     .type = UND_INCLUDE,
     .offset = offsetof(mlp, settings),
     .table = und_network_params},
    {},
};

const und_plugin undiffuse_plugin = {
    .abi_version = UND_ABI_VERSION,
    .kind = UND_MODEL,
    .name = "mlp",
    .summary = "a multilayer perceptron, to be trained",
    .params = mlp_params,
    .size = sizeof(mlp),
    .create.model = create_mlp,
};
