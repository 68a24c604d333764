/* Conformance checks that every plugin must pass: built-in plugins in the test suite, and user
 * plugins in `plugin-test`. */
#ifndef UND_CONFORMANCE_CONFORMANCE_H
#define UND_CONFORMANCE_CONFORMANCE_H

#include "lib/config/kind_table.h"

#include <undiffuse/plugin.h>

#define UND_CATEGORICAL_FIXTURE_DATA                                                               \
    "{type: markov_chain, length: 5, "                                                             \
    "transition: [[0.8, 0.1, 0.1], [0.2, 0.5, 0.3], [0.4, 0.4, 0.2]]}"

typedef struct und_check_result {
    struct und_check_result *next;
    bool passed;
    const char *text; /* the checked property and the measured value */
} und_check_result;

typedef struct und_check_context {
    und_setup setup;      /* with a host, and no components yet */
    const und_node *spec; /* the component under test */
    /* The data and process to test with; nullptr selects the default fixtures. */
    const und_node *data, *process;
    const char *result_prefix; /* prefix of each result's text, or nullptr */
    und_check_result *results;
} und_check_context;

void und_check_record_result(und_check_context *context, bool passed, const char *format, ...)
    UND_PRINTF(3);

/* Each returns false, with the cause in context->setup.error, only if the component could not be
 * tested at all. Failed checks are reported in the context's results. */
#define UND_DECLARE_CHECK(kind, name, directory) bool und_check_##name(und_check_context *context);
UND_FOR_EACH_KIND(UND_DECLARE_CHECK)

#endif
