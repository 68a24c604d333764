/* Runs conformance checks outside an experiment. */
#ifndef UND_CONFORMANCE_RUN_CHECKS_H
#define UND_CONFORMANCE_RUN_CHECKS_H

#include "app/conformance/conformance.h"
#include "app/plugin_host/registry.h"

/* Returns a setup whose host creates the registry's plugins and has no earlier stages. */
und_setup und_setup_create_standalone(const und_registry *registry, und_arena *arena,
                                      und_error *error);

/* Runs the checks for `kind`. */
bool und_conformance_run(und_check_context *context, und_kind kind);

#endif
