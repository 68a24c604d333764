/* The distribution that a run should sample, as metrics see it. */
#ifndef UND_SAMPLER_TARGET_H
#define UND_SAMPLER_TARGET_H

#include <undiffuse/metric.h>

/* The target is setup->data, noised to `at`. `setup` must outlive it. */
und_target_distribution und_target_create(const und_setup *setup, und_instant at, und_noise_key key,
                                          size_t count);

/* The number of estimates that `metric` computes. */
size_t und_metric_get_value_count(const und_metric *metric);

/* Computes one independent value of the metric's floor for each `draw_index`. */
bool und_metric_measure_floor(const und_metric *metric, const und_target_distribution *target,
                              size_t draw_index, und_estimate *out);

/* Averages the floor over several independent draws. */
bool und_metric_measure_mean_floor(const und_metric *metric, const und_target_distribution *target,
                                   und_estimate *out);

#endif
