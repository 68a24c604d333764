/* A build-time program that generates the manual page from the tables that define --help. */
#include "app/cli/help.h"
#include "config.h"
#include "install_paths.h"

#include <stdio.h>

/* Prints one line as roff. Text between backquotes is literal input, and is set in bold. */
static void print_roff_line(const char *text)
{
    fputs("\\&", stdout); /* prevents a leading period from starting a roff request */
    for (bool is_literal = false; *text; text++) {
        is_literal ^= *text == '`';
        if (*text == '`')
            fputs(is_literal ? "\\fB" : "\\fR", stdout);
        else if (*text == '-' || *text == '\\')
            fputs(*text == '-' ? "\\-" : "\\e", stdout);
        else
            putchar(*text);
    }
    putchar('\n');
}

static void print_item(const char *term, const char *text, und_arena *arena)
{
    puts(".TP");
    print_roff_line(und_format(arena, "`%s`", term));
    print_roff_line(text);
}

static void print_command(const und_command *command, und_arena *arena)
{
    puts(".SS");
    print_roff_line(und_format(arena, "undiffuse %s %s", command->name, command->operands));
    print_roff_line(command->description ? command->description : command->summary);
    for (const und_option *option = command->options; option && option->name; option++)
        print_item(und_option_format_usage(option, arena), und_option_format_help(option, arena),
                   arena);
}

int main()
{
    und_arena *arena = und_arena_new();
    puts(".TH UNDIFFUSE 1 \"\" \"" PACKAGE_STRING "\" \"User Commands\"\n"
         ".SH NAME\nundiffuse \\- a laboratory for diffusion generative models\n.SH SYNOPSIS");
    print_roff_line("`undiffuse` COMMAND [ARGUMENT]...");
    puts(".br");
    print_roff_line("`undiffuse` [COMMAND] `--help`");
    puts(".br");
    print_roff_line("`undiffuse --version`");

    puts(".SH DESCRIPTION");
    print_roff_line(
        "`undiffuse` reads a short YAML experiment file, runs its particle ensembles and its "
        "training on every core, and writes one HDF5 file in which each estimate has a "
        "standard error and, where one exists, the exact value beside it. Results go to "
        "standard output; progress and messages go to standard error.");

    puts(".SH COMMANDS");
    for (const und_command *const *command = und_commands; *command; command++)
        print_command(*command, arena);

    puts(".SH EXIT STATUS");
    for (und_status status = UND_OK; status <= UND_EXPECTATION_MISSED; status++)
        print_item(und_format(arena, "%d", status), und_exit_status_descriptions[status], arena);

    puts(".SH ENVIRONMENT");
    print_item("UNDIFFUSE_PLUGIN_PATH", "additional plugin directories, separated by colons",
               arena);
    print_item("OMP_NUM_THREADS", "the thread count, unless `--threads` is given", arena);

    puts(".SH FILES");
    print_item(UND_DATA_DIR "/experiments", "example experiments; start with first.yaml", arena);
    print_item(UND_DATA_DIR "/experiment.schema.json", "the JSON Schema, for editors", arena);
    print_item(UND_DOC_DIR, "the manual; reference.md lists every key", arena);
    und_arena_free(arena);
    return 0;
}
