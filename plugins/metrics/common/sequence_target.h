/* The exact probabilities of sampled sequences, for metrics of categorical states. */
#ifndef UND_METRICS_SEQUENCE_TARGET_H
#define UND_METRICS_SEQUENCE_TARGET_H

#include <undiffuse/categorical.h>
#include <undiffuse/plugin.h>

typedef struct sequence_target {
    const und_target_distribution *target;
    const und_symbol_distribution *distribution; /* may be nullptr in a dry run */
} sequence_target;

/* One distinct sequence of a sample. */
typedef struct sequence_frequency {
    double fraction, log_probability;
} sequence_frequency;

/* Rejects a target that is noised, or whose distribution is unknown. */
bool sequence_target_init(sequence_target *self, const und_setup *setup, und_metric *metric);
/* Also rejects a target with too many sequences for a sample to estimate their probabilities. */
bool sequence_target_init_frequencies(sequence_target *self, const und_setup *setup,
                                      und_metric *metric);

/* Returns log p of each sequence of the sample. */
const double *sequence_target_evaluate(const sequence_target *self, und_sample sample);
/* Lists the sample's distinct sequences, and returns their number. */
size_t sequence_target_count(const sequence_target *self, und_sample sample,
                             const sequence_frequency **frequencies);

#endif
