/* Command-line parsing, driven by a command's option table. */
#ifndef UND_CLI_OPTIONS_H
#define UND_CLI_OPTIONS_H

#include "app/cli/commands.h"

/* Sets the invocation's options and operands, or only *is_help_requested for --help. argv[0] is the
 * command name. */
bool und_command_parse_arguments(const und_command *command, int argc, char **argv,
                                 und_invocation *invocation, bool *is_help_requested);

#endif
