/* Trainable networks. A model plugin describes a backbone as a graph of layers:
 *
 *     und_network *net = und_network_new(&self->settings, setup, model);
 *     if (!net)
 *         return false;
 *     const und_layer *h = und_dense(net, (und_dense_shape){
 *         .inputs = {net->state, net->label, net->time}, .rows = 128, .activation = UND_SILU});
 *     return und_network_finish(net, und_readout(net, h), setup);
 *
 * The parameterization that the `output` key selects (`head`) scales the input and interprets the
 * output. Gradients are derived from the graph. Activations are floats laid out [row][lane]. */
#ifndef UNDIFFUSE_NN_H
#define UNDIFFUSE_NN_H

#include <undiffuse/layer.h>

/* Time conditioning: a sinusoidal embedding, basis functions of time, or one readout per step. */
typedef enum und_time_input { UND_TIME_EMBEDDING, UND_TIME_BUMPS, UND_TIME_STEPS } und_time_input;

/* The parameters common to all networks: add und_network_params to a table as UND_INCLUDE. */
typedef struct und_network_settings {
    int output, time;
    size_t time_features, bumps, classes;
    double bump_width, label_dropout, min_level, max_level;
    bool labels;
} und_network_settings;

UND_API extern const und_param und_network_params[];

struct und_network {
    und_arena *arena;
    und_network_settings *settings;
    und_model *model; /* until und_network_finish */
    const struct und_head *head;
    const und_process *process;
    size_t dim;
    double *mean, *std; /* [dim], of the training data; for images, of each channel */

    /* The inputs available to a backbone. */
    const und_layer *state; /* x, scaled to about unit variance */
    const und_layer *phase; /* one row: the normalized time, in [0, 1] */
    const und_layer *time;  /* sinusoids of `phase`; nullptr if time enters at the readout */
    const und_layer *label; /* one-hot, or all 0 if unlabeled; nullptr without labels */
    /* The number of arrays shaped like the state that the backbone must output. */
    size_t output_count;

    /* The backbone may override these: the tile width, and the training defaults. */
    size_t width, batch, iterations;
    double learning_rate;

    und_layer **layers; /* in topological order */
    size_t layer_count;
    const und_layer *output;
    const char *fault; /* the first error in building the graph */
    size_t weight_count;
    size_t shared_rows, saved_rows; /* buffer rows of an inference and a differentiable pass */
    float *weights;
    const und_node *architecture; /* of a stored network: the original model description */

    /* Set by und_network_finish: views of `weights` in layer order, named LAYER.TENSOR. */
    const und_tensor *tensors;
    size_t tensor_count;

    struct und_base *base; /* nullptr if it is the diagonal Gaussian of `mean` and `std` */

    /* For UND_LOGITS_OUTPUT: K, and one more for a mask. `state` then has the one-hot rows
     * [input_symbol_count][dim]. 0 for other outputs. */
    size_t input_symbol_count;
    /* Both 0 unless lanes are tokens; see sequence_layers.h. A training tile then holds
     * sequences_per_pass examples, and its other lanes are padding. */
    size_t sequence_length, sequences_per_pass;
};

/* The maximum lane count of a pass over the network's layers. */
static inline size_t und_network_get_pass_width(const und_network *network)
{
    return network->sequence_length
               ? und_round_up(network->sequences_per_pass * network->sequence_length, UND_LANES)
               : network->width;
}

/* Applies defaults to `settings`, which must outlive the network. Returns nullptr on error. */
UND_API und_network *und_network_new(und_network_settings *settings, const und_setup *setup,
                                     und_model *model);
/* Completes the model, untrained. `output` has output_count * dim rows. */
UND_API bool und_network_finish(und_network *network, const und_layer *output,
                                const und_setup *setup);
/* Sets the prefix of the names under which the tensors of `layer` are stored, and returns `layer`.
 * The default is layer.N, where N counts the earlier layers that have weights. */
UND_API const und_layer *und_name_layer(und_network *network, const und_layer *layer,
                                        const char *format, ...) UND_PRINTF(3);
/* Initializes the weights. */
UND_API void und_network_initialise(und_network *network, und_noise_key key);

/* nullptr inputs are skipped. Time-only inputs add no per-lane cost when tile->shared_time is
 * set. */
typedef struct und_dense_shape {
    const und_layer *inputs[UND_MAX_INPUTS];
    size_t rows;
    und_activation activation;
    bool starts_at_zero; /* the weights are initialized to zero */
} und_dense_shape;

/* activation(W inputs + b). Its tensors are `weight` [out][in], or `weight_0`, `weight_1` and so on
 * for several inputs, and `bias` [out]. */
UND_API const und_layer *und_dense(und_network *network, und_dense_shape shape);
UND_API const und_layer *und_activate(und_network *network, const und_layer *x,
                                      und_activation activation);
UND_API const und_layer *und_sum(und_network *network, const und_layer *a, const und_layer *b);
UND_API const und_layer *und_product(und_network *network, const und_layer *a, const und_layer *b);
/* The rows of a, then those of b. Images of equal size are concatenated along the channels. */
UND_API const und_layer *und_concatenate(und_network *network, const und_layer *a,
                                         const und_layer *b);

typedef struct und_normalise_shape {
    size_t groups;
    const und_layer *modulation; /* optional, [2][channels]: added to the gains and the shifts */
    und_activation activation;
} und_normalise_shape;

/* Group normalization, followed by a per-channel gain and shift and the activation. */
UND_API const und_layer *und_normalise(und_network *network, const und_layer *x,
                                       und_normalise_shape shape);
/* sin and cos of 2 pi f x for each of frequencies[count]: rows [count][2][x's rows]. */
UND_API const und_layer *und_sinusoids(und_network *network, const und_layer *x,
                                       const double *frequencies, size_t count);
/* Fourier features of the state at `octaves` doubling frequencies; nullptr if `octaves` is 0. */
enum { UND_MAX_OCTAVES = 16 };
UND_API const und_layer *und_octaves(und_network *network, size_t octaves);
/* Sums coefficients[basis][row] weighted by the `bumps` basis functions of time (Sohl-Dickstein et
 * al. 2015, Eqs. 62-63). */
UND_API const und_layer *und_sum_bumps(und_network *network, const und_layer *coefficients);
/* A separate linear map for each step of a chain, initialized to zero. */
UND_API const und_layer *und_per_step(und_network *network, const und_layer *x, size_t rows);
/* The output layer of a dense backbone, in the form that the `time` key selects. Its weights are
 * initialized to zero. */
UND_API const und_layer *und_readout(und_network *network, const und_layer *features);

/* One evaluation on a tile, allocated in tile->scratch. The caller fills `state` and `phase` (the
 * normalized time). `values` holds each layer's output, and `kept` its saved activations. */
typedef struct und_pass {
    const und_network *network;
    const und_tile *tile;
    const float *weights;
    float *state, *phase;   /* [dim][width] and [width] */
    float **values, **kept; /* overwritten unless the pass is differentiable */
} und_pass;

/* Any thread. */
UND_API und_pass und_pass_new(const und_network *network, const und_tile *tile,
                              const float *weights, bool differentiable);
/* Returns the output [output_count][dim][width]. */
UND_API const float *und_pass_forward(const und_pass *pass);
/* Backpropagates output_gradient, which it overwrites: accumulates into weight_gradient and sets
 * state_gradient[dim][width]. Either may be nullptr. May be called again with another gradient. */
UND_API void und_pass_backward(const und_pass *pass, float *output_gradient, float *weight_gradient,
                               float *state_gradient);

#endif
