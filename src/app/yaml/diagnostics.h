/* Diagnoses common YAML errors. */
#ifndef UND_YAML_DIAGNOSTICS_H
#define UND_YAML_DIAGNOSTICS_H

#include <undiffuse/node.h>

/* These reject valid YAML that is almost certainly unintended. */
bool und_yaml_check_map(const und_node *map, und_error *error);
bool und_yaml_check_list(const und_node *list, und_error *error);

#endif
