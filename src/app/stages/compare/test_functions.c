#include "app/stages/compare/test_functions.h"

#include <gsl/gsl_cdf.h>
#include <math.h>

/* The lowest-frequency test function advances half a radian per standard deviation near the center.
 */
static constexpr double min_half_frequency = 0.25;
/* Differences below this are rounding errors, as between two integrations of one ODE from one
 * point. */
static constexpr double rounding_tolerance = 1e-9;

/* (1 + iv) / (1 - iv) lies on the unit circle, and squaring it doubles its frequency. */
UND_VECTORISED void und_test_functions_accumulate(const und_tile *tile, const double *statistic,
                                                  const und_moments *pilot_moments,
                                                  und_moments *sums)
{
    const size_t width = tile->width;
    const double center = und_moments_get_mean(pilot_moments).value;
    const double std = sqrt(und_moments_get_variance(pilot_moments).value);
    const double half_frequency =
        min_half_frequency / (std > rounding_tolerance * fabs(center) ? std : 1 + fabs(center));
    und_mark mark = und_arena_mark(tile->scratch);
    double *restrict cosine = und_scratch(tile, 1);
    double *restrict sine = und_scratch(tile, 1);
    for (size_t lane = 0; lane < width; lane++) {
        double v = (statistic[lane] - center) * half_frequency;
        cosine[lane] = 2 / (1 + v * v) - 1;
        sine[lane] = v * (cosine[lane] + 1);
    }
    for (size_t octave = 0; octave < UND_OCTAVE_COUNT; octave++) {
        und_moments_add(&sums[2 * octave], cosine, tile->count);
        und_moments_add(&sums[2 * octave + 1], sine, tile->count);
        for (size_t lane = 0; lane < width; lane++) {
            sine[lane] = 2 * sine[lane] * cosine[lane];
            cosine[lane] = 2 * cosine[lane] * cosine[lane] - 1;
        }
    }
    und_arena_rewind(tile->scratch, mark);
}

double und_test_functions_compute_max_z_score(const und_moments *a, const und_moments *b)
{
    double max_z_score = 0;
    for (size_t i = 0; i < UND_TEST_FUNCTION_COUNT; i++) {
        und_estimate mean_a = und_moments_get_mean(&a[i]);
        und_estimate mean_b = und_moments_get_mean(&b[i]);
        max_z_score = fmax(max_z_score, fabs(mean_a.value - mean_b.value) /
                                            fmax(hypot(mean_a.se, mean_b.se), rounding_tolerance));
    }
    return max_z_score;
}

/* Uses Student's t distribution with the minimum degrees of freedom of Welch's test, and the
 * Bonferroni correction. */
double und_test_functions_compute_p_value(double z_score, size_t statistic_count,
                                          size_t particle_count)
{
    return fmin(1, 2 * gsl_cdf_tdist_Q(z_score, particle_count - 1.0) * statistic_count *
                       UND_TEST_FUNCTION_COUNT);
}
