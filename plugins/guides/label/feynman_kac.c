/* Feynman-Kac correctors (Skreta et al. 2025). The guided score is S = sum of w_i s_i, with weights
 * that sum to 1. Paths that follow it sample the product of the p_i^w_i if their log-weights grow
 * at the rate -g^2 / 2 times the sum of w_i |s_i - S|^2. */
#include "guides/label/label_guide.h"

#include <math.h>

enum { LOG_WEIGHT_ROW, RATE_ROW, STATE_ROW_COUNT };
enum { INITIAL_CANDIDATES = 32, IMAGE_CANDIDATES = 2 };

/* Fills rates[width] with the derivative of the log-weight with respect to -level^2, whose
 * differential is g^2 dt / alpha^2. Unless it is nullptr, log_ratios[width] receives the log of the
 * product over the conditional density. */
static void compute_rates(const label_guide *self, und_step *step, const und_instant *at,
                          double *rates, double *log_ratios)
{
    const size_t width = step->tile->width;
    weighted_model terms[MODEL_TERM_COUNT];
    double *scores[MODEL_TERM_COUNT] = {}, *guided = und_scratch(step->tile, step->rows);
    double *log_density = log_ratios ? und_scratch(step->tile, 1) : nullptr;
    und_tile_set_time(step->tile, at);
    build_terms(self, step->tile, terms);
    und_fill(step->size, 0, guided);
    for (size_t k = 0; k < MODEL_TERM_COUNT; k++) {
        if (!terms[k].weights)
            continue;
        scores[k] = und_scratch(step->tile, step->rows);
        und_model_blend(terms[k].model, &terms[k].tile, at, (und_blend){.score = 1},
                        (und_query){step->x, .out = scores[k], .log_density = log_density});
        step->shared_evaluations++;
        und_combine2(step->size, 1, guided, terms[k].weights[0], scores[k], guided);
        if (log_ratios)
            und_combine2(width, 1, log_ratios, terms[k].weights[0] - (k == 0), log_density,
                         log_ratios);
    }
    und_fill(width, 0, rates);
    for (size_t k = 0; k < MODEL_TERM_COUNT; k++)
        for (size_t row = 0; scores[k] && row < step->size; row += width)
            for (size_t lane = 0; lane < width; lane++)
                rates[lane] -= terms[k].weights[0] / 2 *
                               pow(at->alpha * (scores[k][row + lane] - guided[row + lane]), 2);
}

static void begin_weighting(const void *fields, und_step *step)
{
    const label_guide *self = fields;
    double *state = step->tile->guide_state;
    const bool has_densities = self->base->has_log_density && self->baseline->has_log_density;
    compute_rates(self, step, step->from, state + RATE_ROW * step->tile->width,
                  self->has_class_prior && has_densities ? state : nullptr);
}

/* The trapezoid rule in the squared noise level. */
static void accumulate_weights(const void *fields, und_step *step)
{
    const label_guide *self = fields;
    const size_t width = step->tile->width;
    double *log_weights = step->tile->guide_state, *rates = log_weights + RATE_ROW * width;
    const double length = pow(und_noise_level(step->from), 2) - pow(und_noise_level(step->to), 2);
    const double half_length = isfinite(length) ? length / 2 : 0;
    und_combine2(width, 1, log_weights, half_length, rates, log_weights);
    if (step->to->sigma > 0 || self->guided.smallest_scale > 0)
        compute_rates(self, step, step->to, rates, nullptr);
    und_combine2(width, 1, log_weights, half_length, rates, log_weights);
}

bool configure_feynman_kac(label_guide *self, const und_setup *setup, und_guide *guide)
{
    if (self->scale_formula || self->interval.count)
        return und_refuse(setup, self->scale_formula ? "scale" : "interval",
                          "method = feynman_kac needs a constant scale; set `scale` to a number, "
                          "and remove `interval`");
    if (!self->guided.evaluate || !und_has_gaussian_marginals(setup->process))
        return und_refuse(setup, "method",
                          "method = feynman_kac needs scores under a linear process; use `method: "
                          "posterior`");
    const bool is_image = setup->data->image.channels;
    const size_t candidates = self->guidance.candidates;
    guide->candidates = candidates != UND_UNSET ? candidates
                        : is_image              ? IMAGE_CANDIDATES
                                                : INITIAL_CANDIDATES;
    guide->needs_pilot = candidates == UND_UNSET && !is_image;
    guide->is_approximate = is_image;
    guide->has_one_observation = self->classes.count == 1;
    guide->state_rows = STATE_ROW_COUNT;
    guide->begin = begin_weighting;
    guide->correct = accumulate_weights;
    und_guidance_store_defaults(&self->guidance, guide);
    return true;
}
