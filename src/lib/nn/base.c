/* Loads and evaluates a fitted base. */
#include "lib/nn/base.h"

#include <undiffuse/dynamic_array.h>

#include <math.h>

static bool is_integer_in_range(double value, double min, double max)
{
    return value >= min && value <= max && value == floor(value);
}

/* Returns the end of the block that starts at `values`, or nullptr if it is invalid. */
static const double *parse_block(const double *values, const double *end, size_t max_dim,
                                 und_base_block *block)
{
    const double available = (double)(end - values);
    if (available < UND_BASE_HEADER_SIZE || !is_integer_in_range(values[0], 1, (double)max_dim) ||
        !is_integer_in_range(values[1], 1, available) ||
        !is_integer_in_range(values[2], 0, values[0]) ||
        UND_BASE_HEADER_SIZE + values[0] + values[1] * (1 + (2 + values[2]) * values[0]) >
            available)
        return nullptr;
    const size_t dim = (size_t)values[0], count = (size_t)values[1], axis_count = (size_t)values[2];
    block->coordinates = values + UND_BASE_HEADER_SIZE;
    const double *weights = block->coordinates + dim, *means = weights + count;
    const double *variances = means + count * dim, *axes = variances + count * dim;
    block->mixture = (und_mixture){.dim = dim,
                                   .count = count,
                                   .weights = weights,
                                   .means = means,
                                   .variances = variances,
                                   .axes = axis_count ? axes : nullptr,
                                   .is_quadrature = true,
                                   .rank = axis_count % dim};
    const bool has_factors = count == 1 && weights[0] == 0;
    block->factors = (und_factor_model){dim, has_factors ? axis_count : 0, means, variances, axes};
    for (size_t i = 0; i < count * dim; i++)
        if (!(variances[i] > 0 && (weights[i / dim] > 0 || block->factors.rank)))
            return nullptr;
    return axes + count * axis_count * dim;
}

bool und_network_load_base(und_network *network, const und_result *stored, const und_setup *setup)
{
    und_base *base = network->base;
    base->value_count = stored->count;
    if (!stored->values)
        return true;
    const double *values = und_copy(network->arena, stored->values, stored->count, sizeof *values);
    const double *end = values + stored->count;
    for (size_t i = 0; i < stored->count; i++)
        if (!isfinite(values[i]))
            return false;
    base->values = values;
    base->blocks = nullptr;
    base->block_count = 0;
    bool *is_covered = und_alloc(network->arena, network->dim, sizeof *is_covered);
    for (size_t remaining_dim = network->dim; remaining_dim > 0;) {
        und_base_block block;
        values = parse_block(values, end, remaining_dim, &block);
        if (!values)
            return false;
        for (size_t i = 0; i < block.mixture.dim; i++, remaining_dim--) {
            if (!is_integer_in_range(block.coordinates[i], 0, (double)network->dim - 1) ||
                is_covered[(size_t)block.coordinates[i]])
                return false;
            is_covered[(size_t)block.coordinates[i]] = true;
        }
        base->blocks =
            und_array_grow(network->arena, base->blocks, base->block_count, sizeof block);
        base->blocks[base->block_count++] = block;
    }
    for (size_t i = 0; i < base->block_count; i++)
        if (!base->blocks[i].factors.rank &&
            !und_mixture_model(&base->blocks[i].mixture, setup, &base->blocks[i].model))
            return false;
    return true;
}

/* Copies the block's rows of each of array_count arrays [tile->dim][width] into a new array. */
static const double *gather_rows(const und_base_block *block, const und_tile *tile,
                                 size_t array_count, const double *values)
{
    const size_t dim = block->mixture.dim, width = tile->width;
    double *out = und_scratch(tile, array_count * dim);
    for (size_t i = 0; i < array_count * dim; i++)
        und_scale(width, 1,
                  values + (i / dim * tile->dim + (size_t)block->coordinates[i % dim]) * width,
                  out + i * width);
    return out;
}

static void scatter_rows(const und_base_block *block, const und_tile *tile, size_t array_count,
                         const double *values, double *out)
{
    const size_t dim = block->mixture.dim, width = tile->width;
    for (size_t i = 0; i < array_count * dim; i++)
        und_scale(width, 1, values + i * width,
                  out + (i / dim * tile->dim + (size_t)block->coordinates[i % dim]) * width);
}

void und_base_evaluate(const und_base *base, const und_tile *tile, const und_query *query)
{
    const size_t probe_count = query->pullback ? query->probes : 0;
    for (size_t i = 0; i < base->block_count; i++) {
        const und_base_block *block = &base->blocks[i];
        const und_mark mark = und_arena_mark(tile->scratch);
        und_tile block_tile = *tile;
        block_tile.dim = block->mixture.dim;
        const und_query block_query = {
            .x = gather_rows(block, tile, 1, query->x),
            .clean_weight = query->clean_weight,
            .score_weight = query->score_weight,
            .out = und_scratch(tile, block_tile.dim),
            .probes = probe_count,
            .cotangent = gather_rows(block, tile, probe_count, query->cotangent),
            .pullback = probe_count ? und_scratch(tile, probe_count * block_tile.dim) : nullptr};
        if (block->factors.rank)
            und_factor_model_evaluate(&block->factors, &block_tile, &block_query);
        else
            block->model.evaluate(block->model.self, &block_tile, &block_query);
        scatter_rows(block, tile, 1, block_query.out, query->out);
        scatter_rows(block, tile, probe_count, block_query.pullback, query->pullback);
        und_arena_rewind(tile->scratch, mark);
    }
}
