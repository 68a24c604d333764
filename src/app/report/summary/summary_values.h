/* The values that summarize a stage's headline outputs. */
#ifndef UND_REPORT_SUMMARY_SUMMARY_VALUES_H
#define UND_REPORT_SUMMARY_SUMMARY_VALUES_H

#include "app/report/stage_view.h"

typedef struct und_axis_index {
    const und_dataset_info *axis;
    size_t index;
} und_axis_index;

typedef struct und_summary_value {
    const und_dataset_info *output;
    size_t point;
    /* The value's coordinates. The first `key_count` axis indices (swept keys, claims, sources)
     * identify a table row; the others (the last time, a dimension) identify a column. */
    size_t key_count, axis_index_count;
    und_axis_index axis_indices[2 * UND_MAX_RANK];
    const char *aggregate_label; /* such as "average of 784"; nullptr for one element */
    double value;
    /* NAN if unknown. `floor`, the metric's value for a true sample, is set only if there is no
     * exact value. */
    double se, exact, floor;
    double bias, bias_se; /* of the discretization; NAN if unknown */
    double mean_se;       /* for an average: its elements' mean se, an upper bound on its own */
} und_summary_value;

typedef struct und_summary_value_list {
    size_t count;
    und_summary_value *items;
} und_summary_value_list;

/* Collects the values of the first `point_count` sweep points. */
und_summary_value_list und_summary_collect_values(und_stage_view *view, size_t point_count);

/* Formats the value's coordinates other than its row keys, such as "t = 3, x2". */
const char *und_summary_format_qualifier(und_stage_view *view, const und_summary_value *item,
                                         bool should_include_sequential);

/* Whether `axis` is a time, step or iteration, so that its last value is the result. */
bool und_is_sequential_axis(const und_dataset_info *axis);

#endif
