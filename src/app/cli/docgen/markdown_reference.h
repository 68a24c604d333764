/* docs/reference.md, written from the parameter tables. */
#ifndef UND_CLI_DOCGEN_MARKDOWN_REFERENCE_H
#define UND_CLI_DOCGEN_MARKDOWN_REFERENCE_H

#include "app/cli/docgen/topics.h"

void und_print_reference(const und_help_topic *topics, und_arena *arena);

#endif
