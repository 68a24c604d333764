/* Objectives: the losses that `train` minimizes.
 *
 * An objective is created before the model, so that a new network defaults to the kind of output
 * that the loss needs. `create` therefore sees the data and the process, and `prepare` also sees
 * the model. */
#ifndef UNDIFFUSE_OBJECTIVE_H
#define UNDIFFUSE_OBJECTIVE_H

#include <undiffuse/parameterization.h>

/* The first draw index that an objective may use; the host generates the batch with lower ones. */
enum { UND_DRAW_OBJECTIVE = UND_DRAW_STAGE + 2 };

/* One tile of examples. Their labels are in the tile, and the objective sets its times. */
typedef struct und_batch {
    und_tile *tile;
    const und_network *network;
    const double *clean;         /* [dim][width], in normalized units */
    const double *time_fraction; /* [width]: uniform on (0, 1), and stratified in training */
    bool is_antithetic;          /* each odd lane repeats the previous lane's example and time */
    /* The network's weights, then the objective's extra parameters. Use these, and never
     * network->weights. */
    const float *parameters;
    /* Accumulates the gradient of the summed loss of the first tile->count lanes with respect to
     * `parameters`; nullptr if only the loss is needed. */
    float *gradient;
    double *loss; /* [width] */
} und_batch;

/* A dataset of the `train` stage: a scalar, or a vector whose axis has the coordinates 1 to
 * `length`. */
typedef struct und_objective_output {
    const char *name, *units, *long_name;
    const char *axis_name, *axis_long_name; /* nullptr for a scalar */
    size_t length;
    /* Read when training ends, after `set_parameters` has received the stored parameters. */
    const double *values;
} und_objective_output;

typedef struct und_objective {
    void *self;
    /* The output that the loss needs. It is a new network's default, and any other is rejected. */
    und_output_kind output_kind;
    und_process_support support; /* set by `create` */
    /* Optional. Called once setup->model exists and has a network, in a dry run too. It may set any
     * of the fields below, and may fail with und_refuse. */
    bool (*prepare)(void *self, const und_setup *setup, struct und_objective *objective);

    /* Any thread. Fills batch->loss, and adds to batch->gradient. */
    void (*compute_loss)(const void *self, const und_batch *batch);
    const char *units, *long_name; /* of the loss; by default "1" and "loss" */
    bool is_antithetic;            /* training batches are to hold each example twice */

    /* Optional: extra parameters, trained with the network's weights, and their initial values. */
    size_t extra_parameter_count;
    const float *initial_extra_parameters;
    /* Optional; main thread. Receives the extra parameters whenever they have changed, before the
     * loss is computed. */
    void (*set_parameters)(void *self, const float *extra_parameters);

    size_t output_count;
    const und_objective_output *outputs;
} und_objective;

/* The functions below are for `compute_loss`, and allocate in the tile's scratch arena. */

/* Returns standard normals [dim][width]. In an antithetic batch, each pair of lanes has opposite
 * signs. */
UND_API const double *und_batch_draw_normals(const und_batch *batch, unsigned draw);

/* For UND_DENOISER_OUTPUT. Evaluates blend.clean * denoiser + blend.score * score at x[dim][width]
 * and the tile's times, with the batch's parameters. */
UND_API und_denoiser_pass und_batch_predict(const und_batch *batch, const double *x,
                                            und_blend blend);

/* Adds to batch->gradient, unless that is nullptr. gradient[dim][width] is that of each lane's loss
 * with respect to pass->prediction; this function zeroes its padding lanes. */
UND_API void und_batch_backpropagate(const und_batch *batch, const und_denoiser_pass *pass,
                                     double *gradient);

#endif
