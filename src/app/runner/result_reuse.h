/* Copies the results of a stage from the resumed run's file into the new one. */
#ifndef UND_RUNNER_RESULT_REUSE_H
#define UND_RUNNER_RESULT_REUSE_H

#include "app/planner/stage_plan.h"
#include "app/results/extent_copy.h"

/* If the stage's datasets are those in `extents`, copies their bytes and sets *is_same_layout.
 * Otherwise another version wrote them, and the first `point_count` points are copied output by
 * output; one that the old file lacks is NaN. Every rank makes this call, after the stage is begun.
 */
bool und_reuse_results(const und_planner *planner, const und_stage_spec *stage_spec,
                       const char *source_path, und_stage_extents extents, size_t point_count,
                       bool *is_same_layout, und_error *error);

#endif
