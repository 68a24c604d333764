/* A partition of the state space into cells of equal target probability. Cells are bisected
 * alternately along the target's log-density and along each coordinate; the log-density splits
 * detect outliers and a wrong variance in any dimension. Binning can only lower a divergence, so
 * one computed over cells is a lower bound, plus its noise floor. */
#ifndef UND_METRICS_PARTITION_H
#define UND_METRICS_PARTITION_H

#include <undiffuse/plugin.h>

typedef struct partition {
    size_t cells; /* the parameter: the requested cell_count, or UND_UNSET */
    const und_target_distribution *target;
    und_target_density density;
    size_t depth, cell_count, reference_count;
    double *thresholds; /* [cell_count], a 1-based binary tree: left child if below */
    double *mass;       /* [cell_count], target probabilities */
} partition;

extern const und_param partition_params[];

/* Validates the target, and sets the fields of `metric` that do not depend on the divergence. */
bool partition_init_metric(partition *self, const und_setup *setup, und_metric *metric);

/* Returns the fraction of the sample in each cell. */
double *partition_compute_fractions(const partition *self, und_sample sample);

#endif
