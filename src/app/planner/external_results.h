/* Reads a stage from another run's result file, which is untrusted. */
#ifndef UND_PLANNER_EXTERNAL_RESULTS_H
#define UND_PLANNER_EXTERNAL_RESULTS_H

#include "app/experiment/stage_references.h"

/* Reads output `name` and the stage's settings. Keys that refer to files are removed from the
 * settings, so that one result file can never cause another file to be read. */
bool und_external_result_read(const und_setup *setup, const und_registry *registry,
                              const char *file, const char *stage, const char *name,
                              und_result *result);

/* Adds any missing `data` and `process` to *config, from the stage that `reference` identifies.
 * Sets *data_seed if `data` is inherited. */
bool und_external_result_inherit_config(const und_setup *setup, const und_registry *registry,
                                        und_stage_reference reference, const und_node **config,
                                        const und_node **data_seed);

/* Reads output `name` of the stage that `reference` identifies. */
bool und_external_result_read_referenced(const und_setup *setup, const und_registry *registry,
                                         und_stage_reference reference, const char *name,
                                         und_result *result);

#endif
