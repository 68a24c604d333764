#include "app/cli/help.h"

#include "install_paths.h"

#include <stdio.h>
#include <string.h>

enum { PAGE_WIDTH = 80, COMMAND_INDENT = 27, OPTION_INDENT = 25 };

const char *const und_exit_status_descriptions[] = {
    [UND_OK] = "success",
    [UND_FAILED] = "the run failed",
    [UND_BAD_INPUT] = "invalid command line or input",
    [UND_EXPECTATION_MISSED] = "finished, but an `expect` entry was missed",
};

void und_print_help_entry(const char *term, int indent, const char *text)
{
    int column = *term ? printf("  %s ", term) : 0;
    for (bool is_first_word = true; *text; is_first_word = false) {
        int word_length = (int)strcspn(text, " ");
        if (is_first_word ? column >= indent && column : column + 1 + word_length > PAGE_WIDTH) {
            putchar('\n');
            column = 0;
        }
        int padding = column < indent ? indent - column : column > 0;
        column += printf("%*s%.*s", padding, "", word_length, text);
        text += word_length;
        text += strspn(text, " ");
    }
    putchar('\n');
}

void und_print_help(und_arena *arena)
{
    puts("usage: undiffuse COMMAND [ARGUMENT]...\n\n"
         "A laboratory for diffusion generative models: it runs an experiment file on\n"
         "every core, and writes each estimate with its standard error to one HDF5 file.\n\n"
         "Commands:");
    for (const und_command *const *command = und_commands; *command; command++)
        und_print_help_entry(und_format(arena, "%s %s", (*command)->name, (*command)->operands),
                             COMMAND_INDENT, (*command)->summary);
    puts("\nOptions:");
    und_print_help_entry("-h, --help", COMMAND_INDENT,
                         "print this help; after a command, its help");
    und_print_help_entry("--version", COMMAND_INDENT, "print the version");
    puts("\nExit status:");
    for (und_status status = UND_OK; status <= UND_EXPECTATION_MISSED; status++)
        printf("  %d  %s\n", status, und_exit_status_descriptions[status]);
    puts("\nExample experiments are installed in " UND_DATA_DIR "/experiments.");
}

const char *und_option_format_usage(const und_option *option, und_arena *arena)
{
    return und_format(arena, "%s--%s%s%s",
                      option->short_name ? und_format(arena, "-%c, ", option->short_name) : "",
                      option->name, option->value_name ? " " : "",
                      option->value_name ? option->value_name : "");
}

const char *und_option_format_help(const und_option *option, und_arena *arena)
{
    return und_format(arena, "%s%s", option->help,
                      option->type == UND_OPTION_LIST ? "; may be repeated" : "");
}

void und_print_command_help(const und_command *command, und_arena *arena)
{
    printf("usage: undiffuse %s %s%s\n\n", command->name, command->operands,
           command->options ? " [OPTION]..." : "");
    und_print_help_entry("", 0, command->description ? command->description : command->summary);
    puts("\nOptions:");
    for (const und_option *option = command->options; option && option->name; option++)
        und_print_help_entry(und_option_format_usage(option, arena), OPTION_INDENT,
                             und_option_format_help(option, arena));
    und_print_help_entry("-h, --help", OPTION_INDENT, "print this help");
}
