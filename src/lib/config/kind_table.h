/* The table of plugin kinds. It is a macro, so that each layer can expand the columns that it
 * defines without including a layer above it. */
#ifndef UND_CONFIG_KIND_TABLE_H
#define UND_CONFIG_KIND_TABLE_H

#include <undiffuse/params.h>

/* Calls ROW(kind, name, directory) for each und_kind. `directory` holds the kind's plugins, in
 * plugins/ and when installed. `name` determines the other columns, and the build fails if one of
 * the functions is missing:
 *
 *   component type      und_NAME           include/undiffuse/NAME.h
 *   creation            create_NAME        app/plugin_host/kinds.c
 *   validation          und_validate_NAME  app/plugin_host/validate.c
 *   conformance check   und_check_NAME     app/conformance/NAME.c
 *   template            NAME.c             plugins/templates/ */
#define UND_FOR_EACH_KIND(ROW)                                                                     \
    ROW(UND_DATA, data, "data")                                                                    \
    ROW(UND_PROCESS, process, "processes")                                                         \
    ROW(UND_MODEL, model, "models")                                                                \
    ROW(UND_INTEGRATOR, integrator, "integrators")                                                 \
    ROW(UND_GUIDE, guide, "guides")                                                                \
    ROW(UND_METRIC, metric, "metrics")                                                             \
    ROW(UND_OBJECTIVE, objective, "objectives")

#define UND_COUNT_KIND(kind, name, directory) (kind),
static_assert(sizeof((und_kind[]){UND_FOR_EACH_KIND(UND_COUNT_KIND)}) ==
                  UND_KIND_COUNT * sizeof(und_kind),
              "UND_FOR_EACH_KIND needs one row for each und_kind");

/* The string literal "data, process, ..., ", for help texts. */
#define UND_KIND_NAME_LIST UND_FOR_EACH_KIND(UND_KIND_NAME_LIST_ITEM)
#define UND_KIND_NAME_LIST_ITEM(kind, name, directory) #name ", "

#endif
