#include "app/cli/crash_handler.h"
#include "app/cli/help.h"
#include "app/cli/options.h"
#include "app/io/sanitize.h"
#include "config.h"

#include <errno.h>
#include <gsl/gsl_errno.h>
#include <signal.h>
#include <stdio.h>
#include <string.h>
#include <undiffuse/plugin.h>
#include <unistd.h>

/* May run on any thread, so it exits without running the exit handlers. */
static void report_out_of_memory()
{
    fputs("\nundiffuse: out of memory; store fewer samples or use a smaller model "
          "(`undiffuse check` prints each stage's memory estimate)\n",
          stderr);
    _exit(UND_FAILED);
}

static const und_command *find_command(const char *name, const und_invocation *invocation)
{
    size_t count = 0;
    for (; und_commands[count]; count++)
        if (strcmp(und_commands[count]->name, name) == 0)
            return und_commands[count];

    const char **names = und_alloc(invocation->arena, count, sizeof *names);
    for (size_t i = 0; i < count; i++)
        names[i] = und_commands[i]->name;
    const char *hint =
        strstr(name, ".yaml") || strstr(name, ".yml")
            ? und_format(invocation->arena, "to run it, use `undiffuse run %s`", name)
            : und_suggest(invocation->arena, name, names, count);
    und_fail(invocation->error, UND_BAD_INPUT, "unknown command \"%s\"; %s", name, hint);
    return nullptr;
}

static bool is_help_argument(const char *argument)
{
    return strcmp(argument, "--help") == 0 || strcmp(argument, "-h") == 0 ||
           strcmp(argument, "help") == 0;
}

static bool dispatch_command(int argc, char **argv, und_invocation *invocation)
{
    if (argc < 2)
        return und_fail(
            invocation->error, UND_BAD_INPUT,
            "no command given; try `undiffuse run EXPERIMENT.yaml` or `undiffuse --help`");
    if (strcmp(argv[1], "--version") == 0) {
        printf("%s (plugin ABI %d)\n", PACKAGE_STRING, UND_ABI_VERSION);
        return true;
    }
    bool is_help_requested = is_help_argument(argv[1]);
    if (is_help_requested && argc == 2) {
        und_print_help(invocation->arena);
        return true;
    }
    const und_command *command = find_command(argv[is_help_requested ? 2 : 1], invocation);
    if (!command ||
        (!is_help_requested &&
         !und_command_parse_arguments(command, argc - 1, argv + 1, invocation, &is_help_requested)))
        return false;
    if (!is_help_requested)
        return command->run(invocation);
    und_print_command_help(command, invocation->arena);
    return true;
}

int main(int argc, char **argv)
{
    und_on_out_of_memory(report_out_of_memory);
    und_install_crash_handler();
    signal(SIGCHLD, SIG_DFL);    /* waitpid fails if SIG_IGN was inherited */
    gsl_set_error_handler_off(); /* GSL's own handler aborts */

    und_error error = {.status = UND_FAILED};
    und_invocation invocation = {.arena = und_arena_new(), .error = &error};
    bool ok = dispatch_command(argc, argv, &invocation);
    if ((fflush(stdout) != 0 || ferror(stdout)) && ok)
        ok = und_fail(&error, UND_FAILED, "cannot write to standard output: %s", strerror(errno));
    if (!ok && *error.message)
        fprintf(stderr, "%s%s\n", error.placed ? "" : "undiffuse: ",
                und_text_sanitize_lines(invocation.arena, error.message));
    und_arena_free(invocation.arena);
    return (int)(ok ? UND_OK : error.status != UND_OK ? error.status : UND_FAILED);
}
