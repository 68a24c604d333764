/* Plans a sampler from its settings. */
#ifndef UND_SAMPLER_PLAN_H
#define UND_SAMPLER_PLAN_H

#include "app/sampler/noise_scales.h"
#include "app/sampler/sampler.h"

bool und_sampler_plan(und_sampler *sampler, und_sampler_settings *settings,
                      const und_sampler_request *request, und_setup *setup);

/* Returns `count` increasing, evenly spaced times that span a planned run; integers on a chain. */
und_array und_make_uniform_times(const und_sampler_settings *settings, size_t count,
                                 const und_setup *setup);

/* The input of the phases of und_sampler_plan, which follow in execution order. Each fills in its
 * defaults. */
typedef struct und_sampler_builder {
    und_sampler *sampler;
    und_sampler_settings *settings;
    const und_sampler_request *request;
    und_setup *setup;
} und_sampler_builder;

/* Resolves the stochasticity, model and integrator. */
bool und_sampler_plan_dynamics(const und_sampler_builder *builder);
/* Creates the guide, which may set t_start. */
bool und_sampler_plan_guide(const und_sampler_builder *builder);
/* Resolves t_start and t_end, and builds the time grid. `start_data` is the `start` component, or
 * nullptr. */
bool und_sampler_plan_grid(const und_sampler_builder *builder, const und_data *start_data);
/* Applies the guide's settings that depend on the grid. */
void und_sampler_finalize_guide(const und_sampler_builder *builder);

#endif
