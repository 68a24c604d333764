/* Runs two simulations together, tile by tile, and computes path statistics at their common times.
 */
#ifndef UND_STAGES_COMPARE_PAIRED_RUN_H
#define UND_STAGES_COMPARE_PAIRED_RUN_H

#include "app/executor/ensemble.h"
#include "app/sampler/sampler.h"

enum { UND_SIDE_COUNT = 2, UND_MAX_SEGMENTS = 4 };

/* At the end of each segment there is one statistic of each kind per direction. A restart reruns a
 * segment from the first simulation's states, so that only the transition kernels can differ. */
typedef enum und_path_statistic {
    UND_STATISTIC_START,
    UND_STATISTIC_END,
    UND_STATISTIC_INCREMENT,
    UND_STATISTIC_SUM,
    UND_STATISTIC_RESTART_END,
    UND_STATISTIC_RESTART_INCREMENT,
    UND_STATISTIC_RESTART_SUM,
    UND_STATISTIC_QUADRATIC_VARIATION, /* the sum of squared increments so far, between all the
                                          shared times */
    UND_STATISTIC_KIND_COUNT,
} und_path_statistic;

typedef struct und_paired_run {
    const und_sampler *samplers[UND_SIDE_COUNT];
    und_noise_key
        keys[UND_SIDE_COUNT]; /* always distinct, because the tests need independent samples */
    bool shares_noise, has_path_kl;

    size_t shared_time_count;               /* number of times common to both grids */
    size_t *shared_indices[UND_SIDE_COUNT]; /* their indices in each grid */
    size_t segment_count, segment_bounds[UND_MAX_SEGMENTS + 1]; /* indices into the shared times */
    size_t direction_count;
    double *directions; /* [direction_count][dim] */

    /* nullptr during the pilot run, which accumulates the moments of each statistic over both
     * sides. */
    const und_moments *pilot_moments;
    /* Offsets into the main run's moments: test functions [statistic][side], distances [segment
     * boundary], and the path KL. */
    size_t first_test_moment, first_distance_moment, path_kl_moment;
} und_paired_run;

/* Finds the shared times, segments and directions. Both samplers must have the same direction and
 * endpoints. */
void und_paired_run_plan(und_paired_run *pair, und_arena *arena);

/* Statistics are indexed [segment][kind][direction]. */
size_t und_paired_run_count_statistics(const und_paired_run *pair);

/* Returns an ensemble with one step per segment. */
und_ensemble und_paired_run_create_ensemble(und_paired_run *pair, size_t particle_count,
                                            bool is_pilot);

#endif
