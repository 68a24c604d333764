/* A stage's `expect` key: the expected values of its outputs. */
#ifndef UND_EXPERIMENT_EXPECTATIONS_H
#define UND_EXPERIMENT_EXPECTATIONS_H

#include "app/experiment/output_slice.h"
#include "app/results/writer.h"

typedef struct und_expectations {
    size_t count;
    und_expectation *items;
} und_expectations;

/* `map` is the value of a stage's `expect`, or nullptr. */
bool und_expectations_read(und_expectations *expectations, const und_node *map, und_arena *arena,
                           und_error *error);
/* Serializes the expectations as an `expect` map. Returns nullptr if there are none. */
const und_node *und_expectations_write(const und_expectations *expectations, und_arena *arena);

/* Rejects an expectation that does not match the outputs that the stage declared. */
bool und_expectations_check(const und_expectations *expectations, const und_sweep_layout *layout,
                            und_error *error);

/* Evaluates each expectation on the finished stage, stores the results in its `expectations`
 * attribute, and adds the failures to *failed_count. */
bool und_expectations_evaluate(const und_expectations *expectations, const und_sweep_layout *layout,
                               und_result_writer *writer, const char *stage_name,
                               size_t *failed_count, und_error *error);

#endif
