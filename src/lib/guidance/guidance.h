/* The methods that condition a sampler on an und_evidence. */
#ifndef UND_GUIDANCE_GUIDANCE_H
#define UND_GUIDANCE_GUIDANCE_H

#include "lib/core/private_export.h"
#include "lib/guidance/conditional.h"

enum { UND_MAX_CANDIDATES = 4096 };
/* The values of the `twist` key. */
enum { UND_GAUSSIAN_TWIST, UND_REPLACEMENT_TWIST };

/* The log-weight of a candidate with r = 0. It is finite so that weights can be normalized. */
static constexpr double und_zero_log_weight = -1e30;

typedef struct und_guidance_context und_guidance_context;
typedef struct und_twist und_twist;

/* The guide's `self`. */
struct und_guidance_context {
    und_evidence evidence;
    und_guidance guidance;
    const und_model *model;
    const double *observation;          /* [evidence.rows] if all particles share it, or nullptr */
    const und_conditional *conditional; /* of the model's distribution, or nullptr */
    /* Twisted SMC only. */
    void (*compute_twist)(const und_guidance_context *self, und_step *step, und_twist *twist);
    const struct und_surrogate *surrogate;
};

/* Returns nullptr unless und_guide_by_evidence set up the guide. */
UND_PRIVATE_API const und_guidance_context *und_guide_get_guidance_context(const und_guide *guide);

/* Replaces the guide's candidates with the exact conditional reverse process. Returns false, and
 * changes nothing, if the model has none or the settings request another method. */
UND_PRIVATE_API bool und_guide_use_exact_conditional(und_guide *guide, size_t dim);

/* Switches twisted SMC to `twist: replacement`. Returns false, and changes nothing, if that does
 * not apply or the settings name a twist. */
UND_PRIVATE_API bool und_guide_use_replacement_twist(und_guide *guide, und_arena *arena);

/* Sets the posterior and log-evidence of *guide, and self->conditional, where they are known. */
bool und_guidance_find_conditionals(und_guidance_context *self, const und_setup *setup,
                                    und_guide *guide);

/* Rows of the guide's state. The observed values start at UND_OBSERVATION_ROW, and a method's extra
 * rows follow them. */
enum { UND_LOG_WEIGHT_ROW, UND_LOG_TWIST_ROW, UND_CURVATURE_ROW, UND_OBSERVATION_ROW };

static inline double *und_guidance_get_row(const und_step *step, size_t row)
{
    return step->tile->guide_state + row * step->tile->width;
}

static inline double *und_guidance_get_extra_rows(const und_guidance_context *self,
                                                  const und_step *step)
{
    return und_guidance_get_row(step, UND_OBSERVATION_ROW + self->evidence.rows);
}

/* Fills the rows of observed values. */
void und_guidance_observe(const void *self, und_step *step);

/* Enforces a delta r exactly, whatever the run's final noise level. Ignores any other r. */
void und_guidance_project(const void *self, und_step *step);

/* The power of r in the paper's rule, for the state that this step draws. */
double und_guidance_get_power(const und_guidance_context *self, const und_step *step);

/* Returns the approximate standard deviation of the noise that the step adds. */
double und_step_get_noise_std(const und_step *step);

typedef struct und_guidance_method {
    /* Optional. Called after the hooks below are copied to *guide. */
    bool (*configure)(und_guidance_context *self, const und_setup *setup, und_guide *guide);
    void (*begin)(const void *self, und_step *step);
    void (*prepare)(const void *self, und_step *step);
    void (*advance)(const void *self, und_step *step);
    void (*correct)(const void *self, und_step *step);
    void (*finish)(const void *self, und_step *step);
    size_t extra_state_count; /* arrays shaped like x that persist between steps */
    bool supports_ode, needs_denoiser, needs_linear_evidence;
} und_guidance_method;

extern const und_guidance_method und_twisted_smc_method, und_bridge_method,
    und_kernel_product_method, und_bernoulli_guidance_method, und_gaussian_score_method,
    und_daps_method, und_repaint_method;

#endif
