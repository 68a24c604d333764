#include "lib/numerics/moments.h"

#include <math.h>
#include <undiffuse/simd.h>

/* Each sum has PARTIAL_SUM_COUNT interleaved partial sums, which fixes the order of addition and
 * allows vectorization. */
enum { PARTIAL_SUM_COUNT = 8, POWER_COUNT = 5, COMOMENT_POWER_COUNT = 3 };

/* From sums of (x - c)^k, `stride` apart, to sums of (x - c + shift)^k. */
static void shift_sums(double *sums, int power_count, int stride, double shift)
{
    for (int pass = 1; pass < power_count; pass++)
        for (int k = power_count - 1; k >= pass; k--)
            sums[k * stride] += shift * sums[(k - 1) * stride];
}

static und_moments recenter_moments(und_moments moments, double center)
{
    shift_sums(moments.sums, POWER_COUNT, 1, moments.center - center);
    moments.center = center;
    return moments;
}

static und_comoments recenter_comoments(und_comoments moments, const double center[2])
{
    double *sums = (double *)moments.sums;
    for (int k = 0; k < COMOMENT_POWER_COUNT; k++)
        shift_sums(sums + k, COMOMENT_POWER_COUNT, COMOMENT_POWER_COUNT,
                   moments.center[0] - center[0]);
    for (int j = 0; j < COMOMENT_POWER_COUNT; j++)
        shift_sums(moments.sums[j], COMOMENT_POWER_COUNT, 1, moments.center[1] - center[1]);
    moments.center[0] = center[0];
    moments.center[1] = center[1];
    return moments;
}

UND_INLINE double reduce_partial_sums(const double partial_sums[PARTIAL_SUM_COUNT])
{
    return ((partial_sums[0] + partial_sums[4]) + (partial_sums[1] + partial_sums[5])) +
           ((partial_sums[2] + partial_sums[6]) + (partial_sums[3] + partial_sums[7]));
}

UND_INLINE void add_powers(double partial_sums[POWER_COUNT][PARTIAL_SUM_COUNT], size_t lane,
                           double deviation)
{
    double square = deviation * deviation;
    partial_sums[1][lane] += deviation;
    partial_sums[2][lane] += square;
    partial_sums[3][lane] += square * deviation;
    partial_sums[4][lane] += square * square;
}

UND_VECTORISED void und_moments_add(und_moments *moments, const double *x, size_t count)
{
    if (moments->sums[0] == 0 && count)
        moments->center = x[0];
    const double center = moments->center;
    double partial_sums[POWER_COUNT][PARTIAL_SUM_COUNT] = {{}};
    size_t offset = 0;
    for (; offset + PARTIAL_SUM_COUNT <= count; offset += PARTIAL_SUM_COUNT)
#pragma omp simd
        for (size_t lane = 0; lane < PARTIAL_SUM_COUNT; lane++)
            add_powers(partial_sums, lane, x[offset + lane] - center);
    for (; offset < count; offset++)
        add_powers(partial_sums, 0, x[offset] - center);

    moments->sums[0] += count;
    for (int k = 1; k < POWER_COUNT; k++)
        moments->sums[k] += reduce_partial_sums(partial_sums[k]);
}

UND_INLINE void
add_products(double partial_sums[COMOMENT_POWER_COUNT][COMOMENT_POWER_COUNT][PARTIAL_SUM_COUNT],
             size_t lane, double u, double v)
{
    partial_sums[0][1][lane] += v;
    partial_sums[0][2][lane] += v * v;
    partial_sums[1][0][lane] += u;
    partial_sums[1][1][lane] += u * v;
    partial_sums[1][2][lane] += u * (v * v);
    partial_sums[2][0][lane] += u * u;
    partial_sums[2][1][lane] += (u * u) * v;
    partial_sums[2][2][lane] += (u * u) * (v * v);
}

UND_VECTORISED void und_comoments_add(und_comoments *moments, const double *x, const double *y,
                                      size_t count)
{
    if (moments->sums[0][0] == 0 && count) {
        moments->center[0] = x[0];
        moments->center[1] = y[0];
    }
    const double x_center = moments->center[0];
    const double y_center = moments->center[1];
    double partial_sums[COMOMENT_POWER_COUNT][COMOMENT_POWER_COUNT][PARTIAL_SUM_COUNT] = {{{}}};
    size_t offset = 0;
    for (; offset + PARTIAL_SUM_COUNT <= count; offset += PARTIAL_SUM_COUNT)
#pragma omp simd
        for (size_t lane = 0; lane < PARTIAL_SUM_COUNT; lane++)
            add_products(partial_sums, lane, x[offset + lane] - x_center,
                         y[offset + lane] - y_center);
    for (; offset < count; offset++)
        add_products(partial_sums, 0, x[offset] - x_center, y[offset] - y_center);

    partial_sums[0][0][0] = count;
    for (int j = 0; j < COMOMENT_POWER_COUNT; j++)
        for (int k = 0; k < COMOMENT_POWER_COUNT; k++)
            moments->sums[j][k] += reduce_partial_sums(partial_sums[j][k]);
}

void und_moments_merge(und_moments *total, const und_moments *addend)
{
    if (total->sums[0] == 0)
        total->center = addend->center;
    und_moments recentered = recenter_moments(*addend, total->center);
    for (int k = 0; k < POWER_COUNT; k++)
        total->sums[k] += recentered.sums[k];
}

void und_comoments_merge(und_comoments *total, const und_comoments *addend)
{
    if (total->sums[0][0] == 0) {
        *total = *addend;
        return;
    }
    und_comoments recentered = recenter_comoments(*addend, total->center);
    for (int j = 0; j < COMOMENT_POWER_COUNT; j++)
        for (int k = 0; k < COMOMENT_POWER_COUNT; k++)
            total->sums[j][k] += recentered.sums[j][k];
}

/* Takes the central sums of x y, x^2, y^2 and x^2 y^2. The standard error is the exact formula for
 * the unbiased estimator, evaluated with the sample moments. */
static und_estimate estimate_covariance(double n, double xy, double xx, double yy, double xxyy)
{
    if (n < 2)
        return (und_estimate){.value = 0, .se = NAN};
    double covariance = xy / (n - 1);
    double product_variance =
        xxyy / n - xy * xy / (n * n) + (xy * xy + xx * yy) / (n * n * (n - 1));
    return (und_estimate){.value = covariance, .se = sqrt(fmax(product_variance, 0) / n)};
}

static double compute_mean(const und_moments *moments)
{
    return moments->center + moments->sums[1] / moments->sums[0];
}

und_estimate und_moments_get_variance(const und_moments *moments)
{
    und_moments central = *moments;
    shift_sums(central.sums, POWER_COUNT, 1, -moments->sums[1] / moments->sums[0]);
    double squares = central.sums[2] < 0 ? 0 : central.sums[2];
    return estimate_covariance(central.sums[0], squares, squares, squares, central.sums[4]);
}

und_estimate und_moments_get_mean(const und_moments *moments)
{
    double n = moments->sums[0];
    return (und_estimate){.value = compute_mean(moments),
                          .se = n < 2 ? NAN : sqrt(und_moments_get_variance(moments).value / n)};
}

und_estimate und_estimate_proportion(double success_count, double trial_count)
{
    double proportion = success_count / trial_count;
    return (und_estimate){
        .value = proportion,
        .se = trial_count < 2 ? NAN : sqrt(proportion * (1 - proportion) / (trial_count - 1))};
}

und_estimate und_comoments_get_covariance(const und_comoments *moments)
{
    double n = moments->sums[0][0];
    und_comoments central = *moments;
    central.center[0] = central.center[1] = 0;
    central =
        recenter_comoments(central, (double[]){moments->sums[1][0] / n, moments->sums[0][1] / n});
    return estimate_covariance(n, central.sums[1][1], central.sums[2][0], central.sums[0][2],
                               central.sums[2][2]);
}
