/* Experiment file prefixes that many tests share. Each ends with the `stages:` key. */
#ifndef TESTS_HARNESS_EXPERIMENT_SNIPPETS_H
#define TESTS_HARNESS_EXPERIMENT_SNIPPETS_H

/* X_0 ~ N(2, 1) and dX = dW up to T = 3, so that p_t is N(2, 1 + t). */
#define BROWNIAN_GAUSSIAN                                                                          \
    "data: {type: gaussian, mean: [2], std: 1}\n"                                                  \
    "process: {type: ve, schedule: brownian, sigma: 1, t_max: 3}\n"                                \
    "stages:\n"

#define UNEVEN_MIXTURE                                                                             \
    "data: {type: mixture, means: [[-2, 0], [2, 1]], std: 0.5, weights: [0.75, 0.25]}\n"           \
    "stages:\n"

#endif
