/* The choice of a method for the evidence. */
#include "lib/guidance/guidance.h"

#include <math.h>
#include <undiffuse/exponential.h>

enum { INITIAL_CANDIDATES = 32, IMAGE_CANDIDATES = 2, IMAGE_METHOD = UND_MMPS };

/* A chain may start at a step whose noise level has a relative mismatch to the observation's of up
 * to mismatch_per_dim * dim, since the bias of twisted SMC grows with dim, and at most
 * max_mismatch. */
static constexpr double mismatch_per_dim = 0.0025;
static constexpr double max_mismatch = 0.05;

void und_guidance_observe(const void *self, und_step *step)
{
    const und_evidence *evidence = &((const und_guidance_context *)self)->evidence;
    if (evidence->observe)
        evidence->observe(evidence->self, step->tile,
                          und_guidance_get_row(step, UND_OBSERVATION_ROW));
}

double und_guidance_get_power(const und_guidance_context *self, const und_step *step)
{
    return self->guidance.ramp ? 1 - step->to->t / step->dynamics->process->t_max : 1;
}

double und_step_get_noise_std(const und_step *step)
{
    if (!und_has_gaussian_marginals(step->dynamics->process))
        return und_noise_scale(step, step->from) * sqrt(fabs(step->h));
    return und_exponential_posterior(step->from, step->to, step->dynamics->stochasticity).std;
}

void und_guidance_project(const void *self, und_step *step)
{
    const und_evidence *evidence = &((const und_guidance_context *)self)->evidence;
    if (!evidence->multiply || evidence->least_variance > 0)
        return;
    double *variance = und_scratch(step->tile, step->tile->dim);
    und_fill(step->tile->dim * step->tile->width, 1, variance);
    evidence->multiply(evidence->self, step->tile, und_guidance_get_row(step, UND_OBSERVATION_ROW),
                       1, variance, step->x);
}

/* The observation, scaled by alpha, is a sample of the forward process at the entry time. */
static void set_entry_state(const void *self, und_step *step)
{
    const und_evidence *evidence = &((const und_guidance_context *)self)->evidence;
    double *observed = und_scratch(step->tile, evidence->rows);
    evidence->observe(evidence->self, step->tile, observed);
    evidence->centre(evidence->self, step->tile, observed, step->x);
    und_scale(step->tile->dim * step->tile->width, step->from->alpha, step->x, step->x);
}

static double compute_level_mismatch(const und_process *process, double t, double level)
{
    und_instant instant = und_process_at(process, t);
    return fabs(und_noise_level(&instant) / level - 1);
}

/* Returns the time at which the process has this noise level, or 0 if there is none. */
static double find_entry_time(const und_setup *setup, double level)
{
    const und_process *process = setup->process;
    const double rounding_tolerance = 1e-9;
    if (und_is_linear_sde(process)) {
        double t = und_process_time_at_level(process, level);
        return compute_level_mismatch(process, t, level) < rounding_tolerance ? t : 0;
    }
    double best_time = 0;
    double min_mismatch = fmin(mismatch_per_dim * (double)setup->data->dim, max_mismatch);
    for (size_t t = 1; und_is_gaussian_chain(process) && t <= process->steps; t++)
        if (compute_level_mismatch(process, (double)t, level) < min_mismatch) {
            best_time = (double)t;
            min_mismatch = compute_level_mismatch(process, best_time, level);
        }
    return best_time;
}

const und_guidance_context *und_guide_get_guidance_context(const und_guide *guide)
{
    const bool has_context =
        guide->begin == set_entry_state || guide->begin == und_guidance_observe ||
        guide->begin == und_twisted_smc_method.begin || guide->begin == und_bridge_method.begin;
    return has_context ? guide->self : nullptr;
}

static void install_method(const und_guidance_method *method, size_t dim, und_guide *guide)
{
    const und_guidance_context *self = guide->self;
    guide->state_rows = UND_OBSERVATION_ROW + self->evidence.rows + method->extra_state_count * dim;
    guide->begin = method->begin;
    guide->prepare = method->prepare;
    guide->advance = method->advance;
    guide->correct = method->correct;
    guide->finish = method->finish ? method->finish : und_guidance_project;
}

bool und_guide_use_exact_conditional(und_guide *guide, size_t dim)
{
    const und_guidance_context *self = und_guide_get_guidance_context(guide);
    if (!self || !self->conditional || self->guidance.method != UND_POSTERIOR ||
        self->guidance.candidates != UND_UNSET)
        return false;
    install_method(&und_bridge_method, dim, guide);
    return true;
}

static const und_guidance_method *get_method(int method, const und_process *process)
{
    static const und_guidance_method *const methods[UND_FEYNMAN_KAC + 1] = {
        [UND_POSTERIOR] = &und_twisted_smc_method, [UND_PAPER] = &und_kernel_product_method,
        [UND_DPS] = &und_gaussian_score_method,    [UND_PIGDM] = &und_gaussian_score_method,
        [UND_MMPS] = &und_gaussian_score_method,   [UND_DAPS] = &und_daps_method,
        [UND_REPAINT] = &und_repaint_method};
    const bool is_kernel_method = method == UND_POSTERIOR || method == UND_PAPER;
    return is_kernel_method && und_is_binomial_chain(process) ? &und_bernoulli_guidance_method
                                                              : methods[method];
}

static bool has_denoiser(const und_setup *setup)
{
    return und_has_gaussian_marginals(setup->process) && setup->model->evaluate;
}

static bool check_method(const und_guidance_context *self, const und_guidance_method *method,
                         const und_setup *setup)
{
    const char *name = und_guidance_method_names[self->guidance.method];
    const char *requirement =
        !method ? "the guide `label`"
        : method->needs_denoiser && !has_denoiser(setup)
            ? "a denoiser: a linear process, and a model that is not a reverse kernel"
        : method->needs_linear_evidence && !self->evidence.linear
            ? "a linear measurement, as in the guides inpaint and denoise"
            : nullptr;
    if (requirement)
        return und_refuse(setup, "method", "method = %s needs %s; use `method: posterior`", name,
                          requirement);
    if (und_is_binomial_chain(setup->process) && !self->evidence.log_odds)
        return und_refuse(
            setup, nullptr,
            "guiding a binomial chain requires a likelihood that factorizes over the bits; use "
            "inpaint, denoise without a matrix, or label with `method: posterior`");
    return setup->stochasticity != 0 || method->supports_ode ||
           und_refuse(setup, nullptr,
                      "method = %s modifies the noise of each step, but stochasticity = 0 (an "
                      "ODE); use `dynamics: sde`, with an integrator that solves SDEs",
                      name);
}

/* No tractable method samples the posterior of an image, so the default is an approximation. */
static int choose_method(const und_guidance_context *self, const und_setup *setup,
                         const und_guide *guide)
{
    const bool is_default = !und_node_get(setup->node, "method") &&
                            self->guidance.method == UND_POSTERIOR &&
                            self->guidance.candidates == UND_UNSET;
    if (!is_default || !setup->data->image.channels || guide->enter || self->conditional ||
        !self->evidence.linear || !has_denoiser(setup))
        return self->guidance.method;
    return setup->model->has_pullback ? IMAGE_METHOD : UND_REPAINT;
}

static void set_candidates(const und_guidance_context *self, const und_setup *setup,
                           und_guide *guide)
{
    const bool is_image = setup->data->image.channels;
    const bool is_explicit = self->guidance.candidates != UND_UNSET;
    guide->candidates = is_explicit ? self->guidance.candidates
                        : is_image  ? IMAGE_CANDIDATES
                                    : INITIAL_CANDIDATES;
    guide->needs_pilot = !is_explicit && !is_image;
    guide->is_approximate = is_image;
    guide->estimates_evidence =
        !is_image && self->observation && (self->evidence.linear || self->evidence.is_unsmoothed);
    guide->log_evidence_offset += self->evidence.log_offset;
}

bool und_guide_by_evidence(const und_evidence *evidence, const und_guidance *guidance,
                           const und_setup *setup, und_guide *guide)
{
    und_guidance_context *self = und_alloc(setup->arena, 1, sizeof *self);
    *self = (und_guidance_context){*evidence, *guidance, .model = setup->model};
    guide->self = self;
    guide->model = setup->model;
    if (!und_guidance_check(guidance, setup) || !und_guidance_find_conditionals(self, setup, guide))
        return false;
    guide->has_one_observation = self->observation;
    if (guidance->method == UND_POSTERIOR && guidance->candidates == UND_UNSET &&
        evidence->centre) {
        guide->entry_time = find_entry_time(setup, sqrt(evidence->least_variance));
        guide->enter = guide->entry_time > 0 ? set_entry_state : nullptr;
    }

    guide->method = self->guidance.method = choose_method(self, setup, guide);
    const und_guidance_method *method = get_method(guide->method, setup->process);
    if (!check_method(self, method, setup))
        return false;
    install_method(method, setup->data->dim, guide);
    if (guide->method == UND_POSTERIOR) {
        set_candidates(self, setup, guide);
    } else {
        guide->is_approximate = true;
        guide->model_log_evidence = nullptr;
    }
    return !method->configure || method->configure(self, setup, guide);
}
