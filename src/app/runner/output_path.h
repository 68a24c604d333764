/* The path of an experiment's result file. */
#ifndef UND_RUNNER_OUTPUT_PATH_H
#define UND_RUNNER_OUTPUT_PATH_H

#include "app/planner/dry_run.h"

/* The experiment's file name with extension .h5, in the current directory. */
const char *und_output_path_get_default(const char *experiment_path, und_arena *arena);

/* Rejects an `output_path` that is one of the inputs, or whose file system has too little free
 * space. */
bool und_output_path_check(const und_planner *planner, const und_stage_estimate *estimates,
                           const char *output_path, und_arena *arena, und_error *error);

#endif
