/* Two-sample tests on ensembles of paths.
 *
 * A path statistic is one number per path, such as its projection on a direction at some time. Its
 * distribution is tested through bounded sinusoids of several frequencies. Their means are nearly
 * normal regardless of the statistic's tails, and together determine the distribution as a
 * characteristic function does. */
#ifndef UND_STAGES_COMPARE_TEST_FUNCTIONS_H
#define UND_STAGES_COMPARE_TEST_FUNCTIONS_H

#include "lib/numerics/moments.h"

#include <undiffuse/tile.h>

enum { UND_OCTAVE_COUNT = 5, UND_TEST_FUNCTION_COUNT = 2 * UND_OCTAVE_COUNT };

/* Adds the test functions of statistic[width] to sums[UND_TEST_FUNCTION_COUNT]. `pilot_moments` are
 * the statistic's moments in the pilot run. */
void und_test_functions_accumulate(const und_tile *tile, const double *statistic,
                                   const und_moments *pilot_moments, und_moments *sums);

/* Returns the largest difference between two ensembles' test function means for one statistic, in
 * standard errors. */
double und_test_functions_compute_max_z_score(const und_moments *a, const und_moments *b);

/* Returns an upper bound on the probability of a z-score this large among statistic_count
 * statistics, if the distributions are equal. */
double und_test_functions_compute_p_value(double z_score, size_t statistic_count,
                                          size_t particle_count);

#endif
