/* A layer's values are live from its own index to the index of its last reader, and its gradient
 * over the same range in reverse. Layers whose live ranges are disjoint share memory, which keeps a
 * pass small enough for the cache. */
#include "lib/nn/memory_plan.h"

/* The caller may read the network's inputs and its output at any time. */
static size_t *find_last_uses(const und_network *network)
{
    size_t *last_use = und_alloc(network->arena, network->layer_count, sizeof *last_use);
    for (size_t i = 0; i < network->layer_count; i++)
        for (size_t k = 0; k < network->layers[i]->input_count; k++)
            last_use[network->layers[i]->inputs[k]->index] = i;
    for (size_t i = 0; i < network->layer_count; i++)
        if (!network->layers[i]->forward || network->layers[i] == network->output)
            last_use[i] = network->layer_count;
    return last_use;
}

static size_t find_free_row(const und_network *network, const und_layer *layer,
                            const size_t *last_use)
{
    size_t row = 0;
    for (size_t i = 0; i < layer->index;) {
        const und_layer *other = network->layers[i];
        const size_t end_row = other->shared_row + other->rows;
        /* An input is filled before any layer runs. */
        bool is_live = last_use[i] >= layer->index || !layer->forward;
        bool overlaps = is_live && other->shared_row < row + layer->rows && row < end_row;
        row = overlaps ? end_row : row;
        i = overlaps ? 0 : i + 1;
    }
    return row;
}

void und_network_plan_memory(und_network *network)
{
    const size_t *last_use = find_last_uses(network);
    for (size_t i = 0; i < network->layer_count; i++) {
        und_layer *layer = network->layers[i];
        layer->shared_row = find_free_row(network, layer, last_use);
        if (layer->shared_row + layer->rows > network->shared_rows)
            network->shared_rows = layer->shared_row + layer->rows;
        network->saved_rows += layer->rows + layer->kept_rows;
    }
}
