/* Runs a problem on a grid and on a finer one along the same Brownian paths, and estimates the bias
 * on the first by Richardson extrapolation (Talay and Tubaro 1990). */
#ifndef UND_STAGES_PILOT_GRID_PAIR_H
#define UND_STAGES_PILOT_GRID_PAIR_H

#include "app/stages/pilot/problem.h"

/* The biases of the mean and the variance of one row of a quantity. */
typedef struct und_row_bias {
    und_estimate mean_bias, variance_bias;
    double mean, std; /* on the finer grid */
} und_row_bias;

typedef struct und_grid_pair {
    const und_pilot_problem *problem;
    und_stage *stage; /* a trial copy */
    und_sampler coarse, fine;
    und_ensemble coarse_trial, fine_trial;
    size_t refinement;
    size_t particle_count; /* run so far */
    und_comoments *totals; /* [rows]: of the two runs' difference and sum */
    /* A trial failed or gave a non-finite value. `biases` is then NAN. */
    bool has_diverged;
    bool fails_on_divergence; /* report a trial's failure as an error instead */
    und_row_bias *biases;     /* [rows] */
} und_grid_pair;

/* The pair is allocated in `arena`. Returns nullptr on failure. */
und_grid_pair *und_grid_pair_create(const und_pilot_problem *problem, const und_stage *stage,
                                    const und_sampler *sampler, size_t refinement,
                                    und_arena *arena);

/* Runs more particles, up to a total of at least `particle_count`, and updates the biases. */
bool und_grid_pair_extend(und_grid_pair *pair, size_t particle_count);

/* Returns the time of one particle on both grids, relative to its time on the coarse grid. */
double und_grid_pair_get_relative_cost(size_t refinement);
/* Returns the number of particles below which a pair costs no less. */
size_t und_grid_pair_get_min_particle_count(const und_pilot_problem *problem,
                                            const und_sampler *sampler);
/* Returns the memory of a pair with a refinement of 2, for a trial like `trial`. */
double und_grid_pair_estimate_bytes(const und_pilot_problem *problem, const und_ensemble *trial);

#endif
