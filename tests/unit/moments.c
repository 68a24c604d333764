#include "lib/numerics/moments.h"
#include "harness/assertions.h"

#include <gsl/gsl_statistics_double.h>
#include <math.h>
#include <undiffuse/noise.h>

enum { COUNT = 1000 };

static void test_merged_moments_match_single_pass_for_any_split()
{
    for (uint64_t seed = 0; seed < 20; seed++) {
        double x[2 * COUNT];
        double *y = x + COUNT;
        und_particle_normals(&(und_noise){.key = und_noise_key_for(seed, "")}, 0, 2 * COUNT, x);
        const double offset = seed % 2 ? 1e8 : 0;
        for (size_t i = 0; i < COUNT; i++) {
            y[i] += x[i] * x[i] - offset;
            x[i] += offset;
        }
        und_moments merged = {};
        und_comoments merged_comoments = {};
        for (size_t first = 0, size = seed + 1; first < COUNT;
             first += size, size = size * 7 % 61 + 1) {
            size_t count = first + size < COUNT ? size : COUNT - first;
            und_moments chunk = {};
            und_comoments chunk_comoments = {};
            und_moments_add(&chunk, x + first, count);
            und_comoments_add(&chunk_comoments, x + first, y + first, count);
            und_moments_merge(&merged, &chunk);
            und_comoments_merge(&merged_comoments, &chunk_comoments);
        }
        const double tolerance = 1e-7; /* GSL's mean is rounded at 1e8 */
        const double variance = gsl_stats_variance(x, 1, COUNT);
        CHECK_NEAR(und_moments_get_mean(&merged).value, gsl_stats_mean(x, 1, COUNT), tolerance);
        CHECK_NEAR(und_moments_get_mean(&merged).se, sqrt(variance / COUNT), tolerance);
        CHECK_NEAR(und_moments_get_variance(&merged).value, variance, tolerance);
        CHECK_NEAR(und_comoments_get_covariance(&merged_comoments).value,
                   gsl_stats_covariance(x, 1, y, 1, COUNT), tolerance);
        double se = variance * sqrt((gsl_stats_kurtosis(x, 1, COUNT) + 2) / COUNT);
        CHECK_NEAR(und_moments_get_variance(&merged).se, se,
                   5 * se / COUNT); /* they differ at order 1/n */
    }
}

static void test_single_value_has_nan_standard_error()
{
    und_moments moments = {};
    und_moments_add(&moments, (double[]){3}, 1);
    CHECK(und_moments_get_mean(&moments).value == 3 &&
          und_moments_get_variance(&moments).value == 0);
    CHECK(isnan(und_moments_get_mean(&moments).se) && isnan(und_moments_get_variance(&moments).se));
}

SUITE(moments, TEST(test_merged_moments_match_single_pass_for_any_split),
      TEST(test_single_value_has_nan_standard_error))
