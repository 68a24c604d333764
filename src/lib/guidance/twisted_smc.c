/* Twisted sequential Monte Carlo (Wu et al. 2023). The twist estimates, from the state at time t,
 * the expected value of r at the final sample; at the end it equals r. A candidate's weight is
 * updated by the ratio of successive twists.
 *
 * The proposal maps the step's standard normals z to z', and multiplies the weight by the ratio of
 * their densities. That is exact for any integrator, so with many candidates the samples follow the
 * unguided sampler's distribution times r. */
#include "lib/guidance/linear.h"
#include "lib/guidance/twist.h"

#include <math.h>

/* A proposal with less than half of the kernel's variance gives weights of infinite variance. */
static constexpr double min_variance_ratio = 0.6;

/* Approximates a nonlinear process by Brownian motion. That is inaccurate, but SMC is consistent
 * for any twist. */
static und_instant approximate_as_linear(const und_step *step, const und_instant *instant)
{
    if (und_has_gaussian_marginals(step->dynamics->process))
        return *instant;
    return (und_instant){
        .t = instant->t, .alpha = 1, .sigma = sqrt(instant->g_squared * instant->t)};
}

/* Makes log_values[width] the twist, and multiplies the weights by its change. */
static void replace_twist(und_step *step, const double *log_values)
{
    double *log_weight = und_guidance_get_row(step, UND_LOG_WEIGHT_ROW);
    double *log_twist = und_guidance_get_row(step, UND_LOG_TWIST_ROW);
    for (size_t lane = 0; lane < step->tile->width; lane++) {
        const bool is_positive = log_values[lane] > und_zero_log_weight;
        log_weight[lane] = is_positive ? log_weight[lane] + (log_values[lane] - log_twist[lane])
                                       : und_zero_log_weight;
        log_twist[lane] = is_positive ? log_values[lane] : 0;
    }
}

/* Replaces the twist with r at the state itself. */
static void weigh_state(const und_guidance_context *self, und_step *step)
{
    const und_evidence *evidence = &self->evidence;
    double *log_r = und_scratch(step->tile, 1);
    evidence->weigh(evidence->self, step->tile, und_guidance_get_row(step, UND_OBSERVATION_ROW), 0,
                    step->x, log_r, und_guidance_get_extra_rows(self, step));
    const double log_normalizer =
        evidence->linear ? und_linear_compute_log_normalizer(evidence->linear, 0) : 0;
    for (size_t lane = 0; lane < step->tile->width; lane++)
        log_r[lane] += log_normalizer;
    replace_twist(step, log_r);
}

static void update_twist(const und_guidance_context *self, und_step *step,
                         const und_instant *instant)
{
    und_twist twist = {.at = approximate_as_linear(step, instant),
                       .observed = und_guidance_get_row(step, UND_OBSERVATION_ROW),
                       .log_value = und_copy(step->tile->scratch,
                                             und_guidance_get_row(step, UND_LOG_TWIST_ROW),
                                             step->tile->width, sizeof(double)),
                       .gradient = und_guidance_get_extra_rows(self, step),
                       .curvature = und_guidance_get_row(step, UND_CURVATURE_ROW)};
    if (twist.at.sigma == 0) {
        weigh_state(self, step);
        return;
    }
    self->compute_twist(self, step, &twist);
    replace_twist(step, twist.log_value);
}

static void begin_twisting(const void *self, und_step *step)
{
    und_guidance_observe(self, step);
    update_twist(self, step, step->from);
}

/* If r is narrower than the noise that the last step removes, almost every candidate's weight would
 * vanish. The twist before that step is already the integral of r, so the last kernel is multiplied
 * by r instead. */
static bool should_multiply_likelihood(const und_guidance_context *self, const und_step *step)
{
    und_instant from = approximate_as_linear(step, step->from);
    return self->evidence.multiply && approximate_as_linear(step, step->to).sigma == 0 &&
           sqrt(self->evidence.least_variance) < und_noise_level(&from);
}

/* Along a measured direction, the conditional kernel is narrower than the model's by the ratio of
 * the twist's variances after and before the step. Scales z[dim][width] by that ratio for Gaussian
 * data, and adds the log-determinant to the weights. */
static void contract_noise(const und_linear_measurement *linear, und_step *step, double *z)
{
    const und_tile *tile = step->tile;
    const und_instant from = approximate_as_linear(step, step->from);
    const und_instant to = approximate_as_linear(step, step->to);
    const double scale = step->dynamics->model->smallest_scale;
    const double *observed = und_guidance_get_row(step, UND_OBSERVATION_ROW);
    double *log_weight = und_guidance_get_row(step, UND_LOG_WEIGHT_ROW);
    double *projections = und_linear_project(linear, tile, z);
    for (size_t j = 0; j < linear->count; j++) {
        const double noise_variance = linear->noise_variances[j];
        const double variance = fmin(linear->variances[j], scale > 0 ? scale * scale : INFINITY);
        const double ratio = (noise_variance + und_variance_left(variance, und_noise_level(&to))) /
                             (noise_variance + und_variance_left(variance, und_noise_level(&from)));
        const double factor = sqrt(fmax(ratio, min_variance_ratio)), log_factor = log(factor);
        for (size_t lane = 0, i = j * tile->width; lane < tile->width; lane++, i++) {
            projections[i] *= isnan(observed[i]) ? 1 : factor;
            log_weight[lane] += isnan(observed[i]) ? 0 : log_factor;
        }
    }
    und_linear_replace_projection(linear, tile, projections, z);
}

/* The shift is noise_std times the gradient of the log twist, reduced where it would overshoot the
 * twist's mode. */
UND_VECTORISED static void propose_noise(const void *context, und_step *step)
{
    const und_guidance_context *self = context;
    const und_tile *tile = step->tile;
    const size_t width = tile->width;
    if (should_multiply_likelihood(self, step))
        return;

    const double noise_std = und_step_get_noise_std(step);
    const double *gradient = und_guidance_get_extra_rows(self, step);
    const double *curvature = und_guidance_get_row(step, UND_CURVATURE_ROW);
    double *log_weight = und_guidance_get_row(step, UND_LOG_WEIGHT_ROW);
    double *z = und_scratch(tile, tile->dim), *proposal = und_scratch(tile, tile->dim);
    double *factor = und_scratch(tile, 1);
    und_increment(step, z);
    und_scale(tile->dim * width, 1, z, proposal);
    if (self->evidence.linear && noise_std > 0)
        contract_noise(self->evidence.linear, step, proposal);
    for (size_t lane = 0; lane < width; lane++)
        factor[lane] = noise_std / fmax(1, noise_std * noise_std * curvature[lane]);
    for (size_t row = 0; row < tile->dim * width; row += width) {
#pragma omp simd
        for (size_t lane = 0; lane < width; lane++) {
            const double shifted = proposal[row + lane] + factor[lane] * gradient[row + lane];
            log_weight[lane] -= (shifted - z[row + lane]) * (shifted + z[row + lane]) / 2;
            proposal[row + lane] = shifted;
        }
    }
    step->increment = proposal;
}

static void reweight_candidates(const void *context, und_step *step)
{
    const und_guidance_context *self = context;
    if (!should_multiply_likelihood(self, step)) {
        update_twist(self, step, step->to);
        return;
    }
    const und_tile *tile = step->tile;
    const und_instant from = approximate_as_linear(step, step->from);
    double *variance = und_scratch(tile, tile->dim);
    for (size_t i = 0; i < tile->dim; i++)
        und_fill(tile->width,
                 und_variance_left(step->dynamics->data->variance[i], und_noise_level(&from)),
                 variance + i * tile->width);
    self->evidence.multiply(self->evidence.self, tile,
                            und_guidance_get_row(step, UND_OBSERVATION_ROW), 1, variance, step->x);
}

/* A run may end with a little noise left, so r is evaluated at the sample that is written. */
static void finish_twisting(const void *context, und_step *step)
{
    const und_guidance_context *self = context;
    if (self->evidence.is_unsmoothed)
        weigh_state(self, step);
    und_guidance_project(self, step);
}

static bool supports_replacement(const und_guidance_context *self)
{
    return self->evidence.linear && self->model->evaluate &&
           und_has_gaussian_marginals(self->model->process);
}

static bool select_twist(und_guidance_context *self, const und_setup *setup, und_guide *)
{
    const und_linear_measurement *linear = self->evidence.linear;
    const bool has_jacobian =
        setup->model->has_pullback && und_has_gaussian_marginals(setup->process);
    if (self->evidence.is_unsmoothed && self->observation && !setup->rehearsal)
        self->surrogate = und_surrogate_fit(self, setup);
    const bool is_replacement = self->guidance.twist == UND_REPLACEMENT_TWIST;
    if (is_replacement && !supports_replacement(self))
        return und_refuse(
            setup, "twist",
            "twist = replacement needs a score under a linear process, and the guide inpaint or "
            "denoise; remove `twist`");
    if (is_replacement)
        self->compute_twist = und_compute_replacement_twist;
    else if (linear && has_jacobian && linear->count <= UND_MAX_JACOBIAN_ROWS)
        self->compute_twist = und_compute_linear_twist;
    else if (self->evidence.is_unsmoothed)
        self->compute_twist =
            self->surrogate ? und_compute_surrogate_twist : und_compute_laplace_twist;
    else
        self->compute_twist = und_compute_smoothed_twist;
    return true;
}

bool und_guide_use_replacement_twist(und_guide *guide, und_arena *arena)
{
    const und_guidance_context *context = und_guide_get_guidance_context(guide);
    if (guide->begin != begin_twisting || !supports_replacement(context) ||
        context->guidance.twist != UND_NO_CHOICE)
        return false;
    und_guidance_context *copy = und_copy(arena, context, 1, sizeof *copy);
    copy->compute_twist = und_compute_replacement_twist;
    guide->self = copy;
    return true;
}

const und_guidance_method und_twisted_smc_method = {.configure = select_twist,
                                                    .begin = begin_twisting,
                                                    .prepare = propose_noise,
                                                    .correct = reweight_candidates,
                                                    .finish = finish_twisting,
                                                    .extra_state_count = 1};
