/* The data and processes with which a plugin is tested. */
#ifndef UND_CONFORMANCE_FIXTURE_H
#define UND_CONFORMANCE_FIXTURE_H

#include "app/conformance/conformance.h"
#include "app/sampler/sampler.h"

#include <undiffuse/objective.h>

/* The component under test and the components that it depends on. */
typedef struct und_fixture {
    und_setup setup;
    und_data data;
    und_process process;
    und_model model;
    und_sampler sampler;     /* set only when testing a guide, which it contains */
    und_objective objective; /* set only when testing one; `model` is then a new network */
} und_fixture;

/* `fixture` was created with 1 thread, and `threaded_fixture` is the same fixture created with
 * UND_CHECK_THREAD_COUNT threads. */
typedef void und_fixture_check_function(und_check_context *context, und_fixture *fixture,
                                        und_fixture *threaded_fixture);

/* Calls `check` on one fixture for each of several processes, using the first data that the plugin
 * accepts. Fails with the first rejection's error if it accepts none. */
bool und_check_fixtures(und_check_context *context, und_kind kind,
                        und_fixture_check_function *check);

/* Returns an instant in the interior of the process. `fraction` from 0 to 1 goes from low to high
 * noise. */
und_instant und_fixture_get_instant(const und_fixture *fixture, double fraction);

/* Sets each lane's time to a random interior time, and returns the instants [width]. */
const und_instant *und_fixture_randomize_times(const und_fixture *fixture, und_tile *tile);

/* Creates a tile in `arena`, with the conformance noise key. */
und_tile und_fixture_create_tile(const und_fixture *fixture, und_arena *arena);

#endif
