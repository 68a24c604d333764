/* Chooses the integrator and the exact model. Each function returns a component specification. */
#ifndef UND_SAMPLER_DEFAULTS_H
#define UND_SAMPLER_DEFAULTS_H

#include "app/sampler/sampler.h"

typedef enum und_integrator_purpose {
    UND_FOR_SAMPLING,
    UND_FOR_LIKELIHOOD,     /* controls the error of each example's log-density */
    UND_FOR_FINE_GRID,      /* approximates the exact solution on a refined grid */
    UND_FOR_ORDER_ESTIMATE, /* the reference of a convergence study, of the highest order */
} und_integrator_purpose;

typedef struct und_integrator_query {
    und_integrator_purpose purpose;
    double stochasticity; /* NAN for the default, 1 */
    /* UND_FOR_FINE_GRID and UND_FOR_ORDER_ESTIMATE: the drift is infinite at an end of the grid. */
    bool has_singular_endpoint;
    /* UND_FOR_SAMPLING */
    const und_sampler_settings *settings;
    bool needs_model, tracks_density;
} und_integrator_query;

const und_node *und_choose_integrator(const und_setup *setup, und_integrator_query query);

/* Returns the model of the exact score of the population of setup->data under setup->process. */
const und_node *und_choose_exact_model(const und_setup *setup);

#endif
