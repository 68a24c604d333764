/* --help output, and the layout that other listings share with it. */
#ifndef UND_CLI_HELP_H
#define UND_CLI_HELP_H

#include "app/cli/commands.h"

void und_print_help(und_arena *arena);
void und_print_command_help(const und_command *command, und_arena *arena);

/* "-o, --output FILE" */
const char *und_option_format_usage(const und_option *option, und_arena *arena);
const char *und_option_format_help(const und_option *option, und_arena *arena);

/* Prints `term`, followed by `text`, which starts at column `indent` and is word-wrapped. */
void und_print_help_entry(const char *term, int indent, const char *text);

/* Indexed by exit status. */
extern const char *const und_exit_status_descriptions[UND_EXPECTATION_MISSED + 1];

#endif
