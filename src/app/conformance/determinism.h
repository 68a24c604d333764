/* Checks that a particle's results are independent of the thread count, the evaluation order, its
 * lane index and the other particles in its tile. */
#ifndef UND_CONFORMANCE_DETERMINISM_H
#define UND_CONFORMANCE_DETERMINISM_H

#include "app/conformance/conformance.h"

enum { UND_CHECK_THREAD_COUNT = 3 };

typedef struct und_determinism_case {
    /* Any thread. Fills out[rows][tile->width], taking all its inputs from tile->noise. */
    void (*compute_outputs)(const void *self, und_tile *tile, double *out);
    /* The same component, created with 1 thread and with UND_CHECK_THREAD_COUNT threads. The two
     * may be one object. */
    const void *self, *threaded_self;
    size_t dim, row_count;
    size_t width; /* a model's fixed width, or 0 */
} und_determinism_case;

void und_check_determinism(und_check_context *context, const und_determinism_case *test_case);

#endif
