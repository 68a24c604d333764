/* A metric compares a sampler's final states with the distribution that they should follow. The
 * host writes it as the datasets NAME and NAME_floor, each with its standard error. */
#ifndef UNDIFFUSE_METRIC_H
#define UNDIFFUSE_METRIC_H

#include <undiffuse/axis.h>
#include <undiffuse/data.h>
#include <undiffuse/parallel.h>
#include <undiffuse/process.h>
#include <undiffuse/sample.h>

typedef enum und_sample_source {
    UND_SOURCE_TARGET,        /* independent draws; for a finite data set, random training rows */
    UND_SOURCE_TRAINING_ROWS, /* in order and without noise, as und_data_take reads them */
    UND_SOURCE_HELD_OUT_ROWS, /* the same for und_data_take_held_out */
} und_sample_source;

typedef struct und_sample_request {
    und_sample_source source;
    size_t count;
    /* These select the noise, which is independent of every run and of every other request. The
     * host uses the purpose "floor". */
    const char *purpose;
    size_t draw_index;
} und_sample_request;

typedef struct und_target_density {
    const void *self;
    size_t width; /* the required tile width, or 0 */
    /* Any thread. Computes the log-density out[width] at x[dim][width], in normalized units. */
    void (*evaluate)(const void *self, und_tile *tile, const double *x, double *out);
} und_target_density;

/* The distribution that a run should sample: setup->data, noised to `at`. Under a guide, that data
 * is the posterior. The host supplies it as setup->target, and it outlives the metric. */
struct und_target_distribution {
    const und_setup *setup; /* its arena and error serve the metric's callbacks */
    und_instant at;
    und_noise_key key;
    size_t count; /* the size of every sample to be measured */

    /* Call these on the thread that calls the metric. */

    /* Allocates from setup->arena. Do not call it from `create`. */
    und_sample (*draw_sample)(const und_target_distribution *target, und_sample_request request);
    /* The exact variance of one coordinate, in original units. */
    double (*compute_variance)(const und_target_distribution *target, size_t coordinate);
    /* Returns false if the target has no known density. */
    bool (*create_density)(const und_target_distribution *target, und_target_density *density);
};

/* Draws `count` independent points of the target. */
static inline und_sample und_target_draw_sample(const und_target_distribution *target, size_t count,
                                                const char *purpose)
{
    return target->draw_sample(target, (und_sample_request){.count = count, .purpose = purpose});
}

/* The callbacks run on one thread, after the run, and may call und_parallel_for. One that returns
 * false must first set the error of the target's setup. */
typedef struct und_metric {
    void *self;
    const char *long_name; /* required */
    const char *units;     /* such as "nats" or UND_DATA_UNITS; nullptr if dimensionless */
    und_axis axis;         /* of a vector-valued metric; zeroed for a scalar */
    const double *exact;   /* optional: the value for the target itself, at each index */
    unsigned state_spaces; /* as in und_process_support */
    /* The value exceeds the floor when the sample's distribution differs from the target. */
    bool is_distance;

    /* Optional. Called once before the others, for expensive work such as drawing a reference
     * sample. It is the only callback that may modify `self`. */
    bool (*prepare)(void *self);
    /* Fills out[axis.length], or out[0] for a scalar. May be called for any number of samples. */
    bool (*measure)(const void *self, und_sample sample, und_estimate *out);
    /* Optional. Computes the floor, if that is not the value for a sample of the target. Pass
     * `draw_index` on to draw_sample, so that each index gives an independent floor. */
    bool (*measure_floor)(const void *self, size_t draw_index, und_estimate *out);
} und_metric;

#endif
