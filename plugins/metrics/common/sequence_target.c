#include "metrics/common/sequence_target.h"

#include <math.h>

enum { TILE_WIDTH = 4 * UND_LANES, MAX_ENUMERATED_BITS = 24 };

bool sequence_target_init(sequence_target *self, const und_setup *setup, und_metric *metric)
{
    const char *name = und_node_type(setup->node);
    const und_data *data = und_population(setup->data);
    metric->state_spaces = UND_SET_OF(UND_CATEGORICAL_STATE);
    self->target = setup->target;
    if (!und_is_categorical(setup->process) || !und_data_has_symbol_distribution(data))
        return und_refuse(setup, nullptr,
                          "metric %s needs a categorical process, and data whose sequences have "
                          "known probabilities, such as markov_chain, sequences or potts",
                          name);
    if (setup->target->at.t > 0)
        return und_refuse(setup, nullptr,
                          "metric %s needs clean sequences, but the run ends at t = %g; run in "
                          "reverse to t = 0",
                          name, setup->target->at.t);
    self->distribution = setup->rehearsal ? data->symbol_distribution
                                          : und_data_get_symbol_distribution(data, setup->arena);
    return true;
}

bool sequence_target_init_frequencies(sequence_target *self, const und_setup *setup,
                                      und_metric *metric)
{
    if (!sequence_target_init(self, setup, metric))
        return false;
    if (und_node_get(setup->node, "cells"))
        return und_refuse(setup, "cells", "cells applies only to real states; remove it");
    metric->is_distance = true;
    const size_t symbol_count = und_process_get_symbol_count(setup->process);
    const und_symbol_distribution *known = und_population(setup->data)->symbol_distribution;
    return !known || (double)setup->data->dim * log2((double)symbol_count) <= MAX_ENUMERATED_BITS ||
           known->entropy <= log((double)setup->target->count) ||
           und_refuse(setup, nullptr,
                      "metric %s counts whole sequences, but the data has about 10^%.0f typical "
                      "ones and the sample only %zu; use sample_log_likelihood or transition_kl",
                      und_node_type(setup->node), known->entropy / M_LN10, setup->target->count);
}

typedef struct evaluation_job {
    const und_symbol_distribution *distribution;
    und_sample sample;
    double *out;
} evaluation_job;

static void evaluate_tile(void *context, size_t tile_index)
{
    const evaluation_job *job = context;
    und_arena *scratch = und_arena_new();
    const und_tile tile = und_tile_new(scratch, job->sample.dim, TILE_WIDTH, (und_noise_key){{}});
    double *x = und_scratch(&tile, tile.dim);
    und_sample_load_tile(job->sample, tile_index * TILE_WIDTH, TILE_WIDTH, x);
    job->distribution->compute_log_probability(job->distribution->self, &tile, x,
                                               job->out + tile_index * TILE_WIDTH);
    und_arena_free(scratch);
}

const double *sequence_target_evaluate(const sequence_target *self, und_sample sample)
{
    const size_t tile_count = und_divide_up(sample.count, TILE_WIDTH);
    evaluation_job job = {
        self->distribution, sample,
        und_take(self->target->setup->arena, tile_count * TILE_WIDTH, sizeof(double))};
    und_parallel_for(tile_count, evaluate_tile, &job);
    return job.out;
}

static bool are_sequences_equal(und_sample sample, size_t a, size_t b)
{
    for (size_t i = 0; i < sample.dim; i++)
        if (sample.values[i * sample.stride + a] != sample.values[i * sample.stride + b])
            return false;
    return true;
}

/* An open-addressing table of each distinct sequence's first index plus 1. */
size_t sequence_target_count(const sequence_target *self, und_sample sample,
                             const sequence_frequency **frequencies)
{
    const uint64_t multiplier = 0x9e3779b97f4a7c15;
    und_arena *arena = self->target->setup->arena;
    const double *log_probabilities = sequence_target_evaluate(self, sample);
    const size_t slot_count = 2 * sample.count + 1;
    uint64_t *hashes = und_alloc(arena, sample.count, sizeof *hashes);
    size_t *slots = und_alloc(arena, slot_count, sizeof *slots);
    sequence_frequency *list = und_alloc(arena, sample.count, sizeof *list);
    for (size_t i = 0; i < sample.dim; i++)
        for (size_t n = 0; n < sample.count; n++)
            hashes[n] = ((hashes[n] ^ hashes[n] >> 32) +
                         (uint64_t)sample.values[i * sample.stride + n] + 1) *
                        multiplier;
    for (size_t n = 0; n < sample.count; n++) {
        size_t slot = hashes[n] % slot_count;
        while (slots[slot] && !are_sequences_equal(sample, slots[slot] - 1, n))
            slot = (slot + 1) % slot_count;
        slots[slot] = slots[slot] ? slots[slot] : n + 1;
        list[slots[slot] - 1].fraction++;
    }
    size_t count = 0;
    for (size_t n = 0; n < sample.count; n++)
        if (list[n].fraction > 0)
            list[count++] =
                (sequence_frequency){list[n].fraction / (double)sample.count, log_probabilities[n]};
    *frequencies = list;
    return count;
}
