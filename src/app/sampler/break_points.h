/* The break points of a process, in a time grid. */
#ifndef UND_SAMPLER_BREAK_POINTS_H
#define UND_SAMPLER_BREAK_POINTS_H

#include "app/sampler/time_grid.h"
#include <undiffuse/integrator.h>

/* Returns `grid` with added break points: all of them for an adaptive integrator, none for an
 * exponential one, which evaluates no rates, and otherwise those of jumps and of narrow features
 * that the local step does not resolve. */
und_time_grid und_time_grid_insert_break_points(const und_process *process, und_time_grid grid,
                                                const und_integrator *integrator, und_arena *arena);

#endif
