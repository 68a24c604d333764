/* The weighted sum of the conditional, baseline and base models. */
#include "guides/label/label_guide.h"

#include <undiffuse/vector_math.h>

und_tile make_labeled_tile(const label_guide *self, const und_tile *tile)
{
    und_tile labeled = *tile;
    labeled.label = und_take(tile->scratch, tile->width, sizeof *labeled.label);
    for (size_t lane = 0; lane < tile->width; lane++)
        labeled.label[lane] = get_particle_class(&self->classes, tile->noise.particle + lane);
    return labeled;
}

static double *compute_scales(const label_guide *self, const und_tile *tile)
{
    double *scales = und_scratch(tile, 1), *levels = und_scratch(tile, 1);
    und_fill(tile->width, self->scale, scales);
    if (!self->scale_formula && !self->interval.count)
        return scales;
    for (size_t lane = 0; lane < tile->width; lane++)
        levels[lane] = tile->sigma[lane] / tile->alpha[lane];
    if (self->scale_formula)
        und_formula_evaluate(self->scale_formula, tile, levels, scales);
    for (size_t lane = 0; self->interval.count && lane < tile->width; lane++)
        if (levels[lane] < self->interval.values[0] || levels[lane] > self->interval.values[1])
            scales[lane] = 1;
    return scales;
}

/* Returns offset + slope scales, or nullptr if that is 0 in every lane. */
static const double *compute_weights(const und_tile *tile, double offset, double slope,
                                     const double *scales)
{
    double *weights = und_scratch(tile, 1);
    bool is_zero = true;
    for (size_t lane = 0; lane < tile->width; lane++) {
        weights[lane] = offset + slope * scales[lane];
        is_zero &= weights[lane] == 0;
    }
    return is_zero ? nullptr : weights;
}

void build_terms(const label_guide *self, const und_tile *tile,
                 weighted_model terms[MODEL_TERM_COUNT])
{
    const bool is_classifier_free = !self->classifier_spec;
    const bool is_baseline_labeled = self->baseline_spec && self->baseline->classes;
    const double *scales = compute_scales(self, tile);
    terms[0] = (weighted_model){self->conditional, make_labeled_tile(self, tile),
                                compute_weights(tile, 0, 1, scales)};
    terms[1] = (weighted_model){self->baseline, is_baseline_labeled ? terms[0].tile : *tile,
                                compute_weights(tile, is_classifier_free, -1, scales)};
    terms[2] =
        (weighted_model){self->base, *tile, compute_weights(tile, !is_classifier_free, 0, scales)};
}

UND_VECTORISED static void add_term(const weighted_model *term, const double *values, double *sum)
{
    const size_t width = term->tile.width;
    for (size_t row = 0; row < term->tile.dim * width; row += width)
#pragma omp simd
        for (size_t lane = 0; lane < width; lane++)
            sum[row + lane] += term->weights[lane] * values[row + lane];
}

static void evaluate_guided_model(const void *self, const und_tile *tile, const und_query *query)
{
    const size_t size = tile->dim * tile->width;
    weighted_model terms[MODEL_TERM_COUNT];
    build_terms(self, tile, terms);
    und_query term_query = *query;
    term_query.out = und_scratch(tile, tile->dim);
    und_fill(size, 0, query->out);
    for (const weighted_model *term = terms; term < terms + MODEL_TERM_COUNT; term++) {
        if (!term->weights)
            continue;
        und_model_evaluate(term->model, &term->tile, &term_query);
        add_term(term, term_query.out, query->out);
    }
}

UND_VECTORISED static void convert_to_log_odds(size_t count, double *probabilities)
{
    const double epsilon = 1e-15; /* keeps the log-odds finite at probability 0 or 1 */
    for (size_t i = 0; i < count; i++)
        probabilities[i] = und_log((probabilities[i] + epsilon) / (1 - probabilities[i] + epsilon));
}

UND_VECTORISED static void convert_to_probabilities(size_t count, double *log_odds)
{
    for (size_t i = 0; i < count; i++)
        log_odds[i] = 1 / (1 + und_exp(-log_odds[i]));
}

/* Sums the means, or the log-odds for binary data. The variance is that of the last term with a
 * positive weight. */
static void compute_guided_kernel(const void *self, const und_tile *tile, const double *x,
                                  double *mean, double *variance)
{
    const size_t size = tile->dim * tile->width;
    weighted_model terms[MODEL_TERM_COUNT];
    build_terms(self, tile, terms);
    double *term_mean = und_scratch(tile, tile->dim);
    double *discarded_variance = variance ? und_scratch(tile, tile->dim) : nullptr;
    und_fill(size, 0, mean);
    for (const weighted_model *term = terms; term < terms + MODEL_TERM_COUNT; term++) {
        if (!term->weights)
            continue;
        term->model->kernel(term->model->self, &term->tile, x, term_mean,
                            term->weights[0] > 0 ? variance : discarded_variance);
        if (!variance)
            convert_to_log_odds(size, term_mean);
        add_term(term, term_mean, mean);
    }
    if (!variance)
        convert_to_probabilities(size, mean);
}

und_model build_guided_model(const label_guide *self)
{
    const und_model *base = self->base;
    const und_model *baseline = self->baseline;
    return (und_model){
        .self = self,
        .process = base->process,
        .predicts = UND_BLEND,
        .evaluate = base->evaluate && baseline->evaluate ? evaluate_guided_model : nullptr,
        .kernel = base->kernel && baseline->kernel ? compute_guided_kernel : nullptr,
        .smallest_scale = fmin(base->smallest_scale, baseline->smallest_scale),
        .needs_signal = base->needs_signal || baseline->needs_signal,
        .width = base->width ? base->width : baseline->width,
    };
}
