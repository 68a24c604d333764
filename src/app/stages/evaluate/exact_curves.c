/* The exact curves of a Gaussian, and of a mixture whose components differ along one line only. The
 * latter is a mixture on that line, integrated by the trapezoidal rule, times a Gaussian. */
#include "app/sampler/exact_marginals.h"
#include "app/stages/evaluate/evaluate.h"

#include <math.h>

enum { MAX_COMPONENT_COUNT = 16 };
static constexpr double max_variance_ratio = 1e4;
/* In standard deviations of a component. Within that range a posterior probability changes over no
 * less than 1/16, so the rule's error is about exp(-2 pi^2 / (16 node_spacing)) = 2e-11. */
static constexpr double node_range = 8;
static constexpr double node_spacing = 0.05;

typedef struct line_mixture {
    const und_mixture *mixture;
    double offsets[MAX_COMPONENT_COUNT]; /* of the means along the line, from the first */
    size_t farthest_index;               /* of the mean that defines the line's direction */
    double length;                       /* that mean's distance from the first */
    double min_variance, max_variance;
} line_mixture;

static double get_direction(const line_mixture *line, size_t coordinate)
{
    const und_mixture *mixture = line->mixture;
    const double *mean = mixture->means + coordinate;
    return (mean[line->farthest_index * mixture->dim] - mean[0]) / line->length;
}

static bool project_onto_line(const und_mixture *mixture, line_mixture *line)
{
    const size_t dim = mixture->dim;
    *line = (line_mixture){.mixture = mixture, .min_variance = INFINITY};
    if (mixture->count > MAX_COMPONENT_COUNT || mixture->is_quadrature)
        return false;
    for (size_t k = 0; k < mixture->count; k++) {
        double distance = 0;
        for (size_t i = 0; i < dim; i++) {
            distance = hypot(distance, mixture->means[k * dim + i] - mixture->means[i]);
            line->min_variance = fmin(line->min_variance, mixture->variances[k * dim + i]);
            line->max_variance = fmax(line->max_variance, mixture->variances[k * dim + i]);
        }
        if (distance > line->length) {
            line->length = distance;
            line->farthest_index = k;
        }
    }
    if (line->length == 0 ||
        line->max_variance > (dim == 1 ? max_variance_ratio : 1) * line->min_variance)
        return false;
    for (size_t k = 0; k < mixture->count; k++) {
        const double *mean = mixture->means + k * dim;
        for (size_t i = 0; i < dim; i++)
            line->offsets[k] += (mean[i] - mixture->means[i]) * get_direction(line, i);
        for (size_t i = 0; i < dim; i++)
            if (fabs(mean[i] - mixture->means[i] - line->offsets[k] * get_direction(line, i)) >
                1e-12 * line->length)
                return false;
    }
    return true;
}

bool und_has_exact_curves(const und_mixture *mixture)
{
    line_mixture line;
    return mixture && (mixture->count == 1 || project_onto_line(mixture, &line));
}

static double compute_noised_variance(double variance, const und_instant *at)
{
    return at->alpha * at->alpha * variance + at->sigma * at->sigma;
}

/* Adds `weight` times each curve's integrand at the position y on the line. */
static void accumulate_node(const line_mixture *line, const und_instant *at, double y,
                            double weight, double *values)
{
    const und_mixture *mixture = line->mixture;
    double p[MAX_COMPONENT_COUNT], means[MAX_COMPONENT_COUNT];
    double class_probabilities[MAX_COMPONENT_COUNT] = {};
    double total = 0, score = 0, mean = 0, variance = 0;
    for (size_t k = 0; k < mixture->count; k++) {
        const double v = mixture->variances[k * mixture->dim];
        const double tau = compute_noised_variance(v, at), r = y - at->alpha * line->offsets[k];
        total += p[k] = mixture->weights[k] * exp(-r * r / (2 * tau)) / sqrt(tau);
        means[k] = line->offsets[k] + at->alpha * v * r / tau;
        score -= p[k] * r / tau;
        mean += p[k] * means[k];
        variance += p[k] * v * at->sigma * at->sigma / tau;
    }
    for (size_t k = 0; k < mixture->count; k++) {
        variance += p[k] * pow(means[k] - mean / total, 2);
        if (p[k] / total > 0)
            values[UND_POSTERIOR_ENTROPY] -= weight * p[k] / total * log(p[k] / total);
        size_t first_of_class = mixture->labels ? 0 : k;
        while (mixture->labels && mixture->labels[first_of_class] != mixture->labels[k])
            first_of_class++;
        class_probabilities[first_of_class] += p[k] / total;
    }
    for (size_t k = 0; k < mixture->count; k++)
        values[UND_CLASS_AGREEMENT] += weight * class_probabilities[k] * class_probabilities[k];
    values[UND_MMSE] += weight * variance / total;
    values[UND_FISHER_INFORMATION] += weight * pow(score / total, 2);
}

static void integrate_over_line(const line_mixture *line, const und_instant *at, double *values)
{
    const und_mixture *mixture = line->mixture;
    const double min_std = sqrt(compute_noised_variance(line->min_variance, at));
    for (size_t k = 0; k < mixture->count; k++) {
        const double std = sqrt(compute_noised_variance(mixture->variances[k * mixture->dim], at));
        const double spacing = node_spacing * min_std / std;
        const long last_node = lround(node_range / spacing);
        for (long node = -last_node; mixture->weights[k] > 0 && node <= last_node; node++) {
            const double z = (double)node * spacing;
            accumulate_node(line, at, at->alpha * line->offsets[k] + std * z,
                            mixture->weights[k] * spacing * exp(-z * z / 2) / sqrt(2 * M_PI),
                            values);
        }
    }
}

/* Adds the terms of Gaussian directions of this variance, whose squared components along a
 * coordinate with the unit `scale` sum to `fraction`. */
static void add_gaussian_terms(double variance, const und_instant *at, double fraction,
                               double scale, double *values)
{
    const double tau = compute_noised_variance(variance, at);
    values[UND_MMSE] += fraction * scale * scale * variance * at->sigma * at->sigma / tau;
    values[UND_FISHER_INFORMATION] += fraction / (scale * scale * tau);
}

void und_compute_exact_curves(const und_data *data, const und_instant *at, double *values)
{
    const und_mixture *mixture = data->mixture;
    const size_t dim = mixture->dim;
    line_mixture line;
    double line_values[UND_CURVE_COUNT] = {};
    const bool has_line = mixture->count > 1 && project_onto_line(mixture, &line);
    if (has_line)
        integrate_over_line(&line, at, line_values);
    values[UND_MMSE] = values[UND_FISHER_INFORMATION] = 0;
    values[UND_CLASS_AGREEMENT] = line_values[UND_CLASS_AGREEMENT];
    values[UND_POSTERIOR_ENTROPY] = line_values[UND_POSTERIOR_ENTROPY];
    for (size_t i = 0; i < dim; i++) {
        const double scale = und_data_get_unit_scale(data, i);
        const double fraction = has_line ? pow(get_direction(&line, i), 2) : 0;
        values[UND_MMSE] += fraction * scale * scale * line_values[UND_MMSE];
        values[UND_FISHER_INFORMATION] +=
            fraction / (scale * scale) * line_values[UND_FISHER_INFORMATION];
        if (has_line || !mixture->axes)
            add_gaussian_terms(mixture->variances[i], at, 1 - fraction, scale, values);
        else
            for (size_t axis = 0; axis < dim; axis++)
                add_gaussian_terms(mixture->variances[axis], at,
                                   pow(mixture->axes[axis * dim + i], 2), scale, values);
    }
}
