/* Adam, RMSProp and Muon, with a learning-rate schedule, gradient clipping, and a moving average of
 * the weights. */
#ifndef UND_STAGES_TRAIN_OPTIMIZER_H
#define UND_STAGES_TRAIN_OPTIMIZER_H

#include <undiffuse/nn.h>

/* The choices of the keys `type` and `decay`. */
enum { UND_ADAM, UND_RMSPROP, UND_MUON };
enum { UND_COSINE_DECAY, UND_LINEAR_DECAY, UND_EXPONENTIAL_DECAY, UND_NO_DECAY };

typedef struct und_optimizer {
    int type, decay;
    double learning_rate, final_learning_rate;
    size_t warmup;
    double beta1, beta2, epsilon, weight_decay, clip, average;
    size_t iterations; /* not a key: set by und_optimizer_resolve_settings */
} und_optimizer;

extern const und_param und_optimizer_params[];

/* Arrays are [count], a multiple of UND_LANES. All but the weights start at zero. */
typedef struct und_optimizer_state {
    size_t count;
    size_t weight_decay_count;  /* number of leading weights subject to weight_decay */
    const und_network *network; /* its weights come first; used only by Muon */
    float *weights, *average;
    float *momentum, *mean_square;
    double *mean_gradient_norm; /* one value: the running mean of the gradient norm */
} und_optimizer_state;

/* Applies the defaults. `setup` is that of the stage with the key `optimizer`. */
bool und_optimizer_resolve_settings(und_optimizer *optimizer, size_t iterations,
                                    double default_rate, const und_setup *setup);

double und_optimizer_get_learning_rate(const und_optimizer *optimizer, size_t iteration);

/* Adds the weights to the moving average, then updates them with `scale` times gradient[count]. If
 * the gradient is not finite, returns false and changes nothing, so the average includes only
 * weights that gave a finite gradient. */
bool und_optimizer_step(const und_optimizer *optimizer, const und_optimizer_state *state,
                        size_t iteration, const float *gradient, double scale);
/* Adds the final weights to the moving average. */
void und_optimizer_finish(const und_optimizer *optimizer, const und_optimizer_state *state);

#endif
