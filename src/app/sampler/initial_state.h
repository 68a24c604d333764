/* The initial distribution of the particles: the data, a `start` component or a prior. */
#ifndef UND_SAMPLER_INITIAL_STATE_H
#define UND_SAMPLER_INITIAL_STATE_H

#include <undiffuse/mixture.h>

typedef enum und_prior { UND_EXACT_PRIOR, UND_MATCHED_PRIOR, UND_STANDARD_PRIOR } und_prior;

/* Ends with nullptr. */
extern const char *const und_prior_names[];

typedef struct und_initial_distribution {
    const und_data *data; /* defines the states' normalized units */
    const und_process *process;
    und_instant at;
    /* The first of these that is set applies; if none is, `data` is noised to `at`. */
    const und_data *explicit_states; /* used without noising */
    const und_mixture *gaussian;     /* a matched or standard prior */
    bool is_categorical_prior;       /* the process's own standard prior */
    bool in_order, held_out;         /* how rows of `data` are selected; by default at random */
} und_initial_distribution;

und_prior und_get_default_prior(const und_setup *setup);

/* The prior at one instant of setup->process. */
bool und_initial_distribution_init_prior(und_initial_distribution *start, und_prior prior,
                                         const und_instant *at, const und_setup *setup);

/* Any thread. Fills x[dim][width] and the tile's labels. */
void und_initial_distribution_draw(const und_initial_distribution *start, und_tile *tile,
                                   double *x);

#endif
