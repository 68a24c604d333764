/* How many particles a stage's time budget allows on a grid pair. It depends on the plan alone, so
 * that results do not depend on the machine. */
#ifndef UND_STAGES_PILOT_BUDGET_H
#define UND_STAGES_PILOT_BUDGET_H

#include "app/stages/pilot/grid_pair.h"

/* Returns the number of particles on a pair with this `refinement` that take `time_fraction` of the
 * run's time or, if that is more, a few milliseconds. It may be 0. */
size_t und_count_budgeted_particles(const und_stage *stage, const und_sampler *sampler,
                                    size_t refinement, double time_fraction);

/* A pair on the run's own grid is extended in batches, so that a clear result costs little. Returns
 * the total particle count after `batch`. */
enum { UND_PAIR_BATCH_COUNT = 2 };
size_t und_get_batch_particle_count(const und_stage *stage, const und_sampler *sampler,
                                    size_t refinement, size_t batch);

/* Whether the smallest pair on the sampler's grid adds less than 15% to the run. */
bool und_is_grid_pair_within_budget(const und_pilot_problem *problem, const und_stage *stage,
                                    const und_sampler *sampler);

#endif
