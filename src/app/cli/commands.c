#include "app/cli/commands.h"

const und_command *const und_commands[] = {
    &und_run_command,     &und_check_command,      &und_show_command,        &und_report_command,
    &und_plugins_command, &und_plugin_new_command, &und_plugin_test_command, nullptr,
};
