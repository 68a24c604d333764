/* Assertions on the exit status and the result file of a run. */
#ifndef TESTS_HARNESS_RESULT_ASSERTIONS_H
#define TESTS_HARNESS_RESULT_ASSERTIONS_H

#include "harness/assertions.h"

/* Runs `yaml` and checks for exit status 2, no result file, and `expected_message` in stderr. */
void check_rejected(const char *yaml, const char *expected_message);
/* Checks that element `index` of an estimate in test.h5 is within five standard errors plus `bias`
 * of `expected`. */
void check_estimate(const char *path, size_t index, double expected, double bias);
/* Checks that every numeric dataset of `file` outside /provenance is bit-identical in
 * `other_file`. */
void check_same_results(const char *file, const char *other_file);

#endif
