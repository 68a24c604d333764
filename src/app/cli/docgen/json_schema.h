/* The JSON Schema of experiment files, written from the parameter tables. */
#ifndef UND_CLI_DOCGEN_JSON_SCHEMA_H
#define UND_CLI_DOCGEN_JSON_SCHEMA_H

#include "app/cli/docgen/topics.h"

void und_print_schema(const und_help_topic *topics, und_arena *arena);

#endif
