/* A first-order Markov chain over K symbols. */
#ifndef UND_DATA_MARKOV_CHAIN_MARKOV_CHAIN_H
#define UND_DATA_MARKOV_CHAIN_MARKOV_CHAIN_H

#include <undiffuse/categorical.h>

typedef struct markov_chain {
    und_array transition_values, initial_values;
    size_t length, symbol_count;
    /* [K + 1][K]: the transition matrix, then the initial distribution as its last row. */
    double *rows, *cumulative_rows, *log_rows;
    und_symbol_distribution distribution;
} markov_chain;

/* The exact model's two algorithms: for a process with a mask symbol, and for any other. */
void create_neighbor_model(const markov_chain *chain, const und_setup *setup, und_model *model);
void create_forward_backward_model(const markov_chain *chain, const und_setup *setup,
                                   und_model *model);

#endif
