#include "lib/nn/tensors.h"

const und_layer *und_readout(und_network *network, const und_layer *features)
{
    const und_network_settings *settings = network->settings;
    und_dense_shape shape = {
        .inputs = {features},
        .rows = network->output_count * network->dim,
        .starts_at_zero = true,
    };
    if (settings->time == UND_TIME_STEPS)
        return und_name_readout_layer(network, und_per_step(network, features, shape.rows));
    if (settings->time == UND_TIME_EMBEDDING)
        return und_name_readout_layer(network, und_dense(network, shape));
    shape.rows *= settings->bumps;
    return und_sum_bumps(network, und_name_readout_layer(network, und_dense(network, shape)));
}
