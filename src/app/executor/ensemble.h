/* The map-reduce over tiles of particles. A stage declares a tile's state, accumulators and
 * per-particle outputs, and supplies the step function. Memory does not grow with the particle
 * count. */
#ifndef UND_EXECUTOR_ENSEMBLE_H
#define UND_EXECUTOR_ENSEMBLE_H

#include "app/executor/executor.h"
#include "lib/numerics/log_sum.h"
#include "lib/numerics/moments.h"
#include <undiffuse/tile.h>

enum { UND_MAX_PARTICLE_OUTPUTS = 48 };

/* Values recorded for a leading range of the particles, with shape [outer][particle][inner]. */
typedef struct und_particle_output {
    size_t outer_count, particle_count, inner_count;
    void *output; /* for the execution context's write_slab; nullptr stores the values in memory */
    size_t particle_axis;
    const double *values; /* the in-memory values, after the run */
} und_particle_output;

/* All are empty initially. */
typedef struct und_accumulators {
    double *sums;
    und_moments *moments;
    und_comoments *comoments;
    und_log_sum *log_sums;
} und_accumulators;

typedef struct und_ensemble und_ensemble;

/* The argument of the step function. The tile's labels persist between steps, and tile.noise.step
 * is 0 on entry. */
typedef struct und_tile_context {
    und_tile tile;
    double *state; /* [state rows][tile.width], initially zero */
    und_accumulators accumulators;
    und_error *error;
    /* For und_tile_context_record. */
    const und_ensemble *ensemble;
    double *output_buffers[UND_MAX_PARTICLE_OUTPUTS];
    size_t item_first_particle, item_particle_count;
} und_tile_context;

struct und_ensemble {
    const void *self;
    /* Any thread. Called on every tile for each step index, in order. */
    bool (*run_step)(const void *self, und_tile_context *tile_context, size_t index);
    size_t particle_count, dim, step_count;
    size_t width; /* a model's fixed tile width; 0 lets the executor choose */
    und_noise_key key;
    double scratch_bytes;   /* per thread and step; set it only where it is large */
    bool suppress_progress; /* part of a larger job, whose progress stays displayed */

    /* Each part of a stage increases these with und_reserve_elements. */
    size_t state_row_count, sum_count, moment_count, comoment_count, log_sum_count;
    size_t particle_output_count;
    und_particle_output particle_outputs[UND_MAX_PARTICLE_OUTPUTS];

    und_accumulators totals; /* over all particles, after the run */
};

/* Adds `added_count` to one of the counts above, and returns the index of the first new element. */
size_t und_reserve_elements(size_t *count, size_t added_count);
size_t und_ensemble_add_particle_output(und_ensemble *ensemble,
                                        und_particle_output particle_output);

/* Whether particle output `output_index` records any particle of this tile. */
bool und_tile_context_is_recorded(const und_tile_context *tile_context, size_t output_index);
/* Stores values[row_count][tile.width] at [outer][each particle][offset, offset + row_count) of
 * particle output `output_index`. */
void und_tile_context_record(und_tile_context *tile_context, size_t output_index, size_t outer,
                             size_t offset, size_t row_count, const double *values);

double und_ensemble_estimate_bytes(const und_ensemble *ensemble);
bool und_ensemble_run(und_ensemble *ensemble, und_execution_context *execution, und_arena *arena,
                      und_error *error);

#endif
