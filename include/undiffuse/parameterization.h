/* Differentiable calls of a network, for training. A parameterization, which the model's `output`
 * key selects, scales the backbone's input and interprets its output as a denoiser or as a chain's
 * reverse kernel. und_pass in nn.h calls the backbone alone. Passes are allocated in the tile's
 * scratch arena, and may run on any thread. */
#ifndef UNDIFFUSE_PARAMETERIZATION_H
#define UNDIFFUSE_PARAMETERIZATION_H

#include <undiffuse/chain.h>
#include <undiffuse/nn.h>

typedef enum und_output_kind {
    UND_ANY_OUTPUT,      /* only as a requirement: no network has this kind */
    UND_DENOISER_OUTPUT, /* velocity, noise, clean or score */
    UND_KERNEL_OUTPUT,   /* the mean and variance, or the rates, of a reverse step */
    UND_LOGITS_OUTPUT,   /* the logits of the symbols at each site; see symbol_pass.h */
    UND_OUTPUT_KIND_COUNT,
} und_output_kind;

UND_API und_output_kind und_network_get_output_kind(const und_network *network);

/* A forward pass, with three derivatives: of the backbone's input with respect to x, and of the
 * prediction with respect to the backbone's input and its output. Arrays are [dim][width]. */
typedef struct und_denoiser_pass {
    und_pass pass;
    double *prediction; /* query->out */
    double *input_scale, *skip_scale, *output_scale;
    /* With a fitted base: its query, the correction before it fades, and the derivative [width] of
     * the fade with respect to half of the squared norm of the backbone's input. */
    und_query base_query;
    double *correction, *fade_slope;
} und_denoiser_pass;

/* For UND_DENOISER_OUTPUT. Fills query->out with clean_weight * denoiser + score_weight * score,
 * for these weights and at the tile's times. */
UND_API und_denoiser_pass und_denoiser_forward(const und_network *network, const und_tile *tile,
                                               const float *weights, const und_query *query,
                                               bool differentiable);
/* Given gradient[dim][width] with respect to the prediction, adds to weight_gradient and sets
 * x_gradient[dim][width]. Either may be nullptr. */
UND_API void und_denoiser_backward(const und_denoiser_pass *denoiser, const double *gradient,
                                   float *weight_gradient, double *x_gradient);

/* Arrays are [dim][width]. For bits the mean is the rate, and there is no variance or scale. */
typedef struct und_kernel_pass {
    und_pass pass;
    const und_process *chain; /* the network's, unless beta is being learned */
    und_links links;
    const double *x;
    double *scale; /* the backbone's input is scale (x - alpha mean) */
    const float *output;
    double *mean, *variance;
} und_kernel_pass;

/* For UND_KERNEL_OUTPUT. Computes the distribution of the reverse step from x, at the tile's
 * times. */
UND_API und_kernel_pass und_kernel_forward(const und_network *network, const und_process *chain,
                                           const und_tile *tile, const float *weights,
                                           const double *x, bool differentiable);

/* Gradients with respect to the logarithms of a Gaussian step's schedule coefficients, and to the
 * logit of beta. Each is [width]. */
typedef struct und_schedule_gradient {
    double *alpha, *sigma, *state, *clean, *variance, *logit_beta;
} und_schedule_gradient;

/* Arrays are [dim][width]. All but `mean` are used for Gaussian chains only. */
typedef struct und_kernel_gradient {
    double *mean, *variance;
    double *x;
    und_schedule_gradient schedule;
} und_kernel_gradient;

/* Returns a gradient that is all zero. */
UND_API und_kernel_gradient und_kernel_gradient_new(const und_tile *tile);

/* Backpropagates gradient->mean and gradient->variance. Adds to weight_gradient unless that is
 * nullptr, and to gradient->x and gradient->schedule, which are complete only if
 * needs_input_gradients is set. */
UND_API void und_kernel_backward(const und_kernel_pass *kernel, const und_kernel_gradient *gradient,
                                 float *weight_gradient, bool needs_input_gradients);

#endif
