#include "app/cli/options.h"

#include <undiffuse/dynamic_array.h>

#include <getopt.h>
#include <limits.h>
#include <string.h>
#include <undiffuse/node.h>

/* getopt_long's return codes. An option without a short name has FIRST_LONG_CODE plus its index. */
enum {
    OPERAND_CODE = 1,
    HELP_CODE = 'h',
    MISSING_VALUE_CODE = ':',
    FIRST_LONG_CODE = UCHAR_MAX + 1
};

typedef struct getopt_tables {
    const und_command *command;
    size_t option_count;
    const char *short_options;
    struct option *long_options;
    const char **long_names; /* with their dashes, for suggestions */
} getopt_tables;

static getopt_tables build_getopt_tables(const und_command *command, und_arena *arena)
{
    /* The dash keeps operands in order among the options, and the colon silences getopt. */
    getopt_tables tables = {.command = command, .short_options = "-:h"};
    while (command->options && command->options[tables.option_count].name)
        tables.option_count++;
    tables.long_options = und_alloc(arena, tables.option_count + 2, sizeof *tables.long_options);
    tables.long_names = und_alloc(arena, tables.option_count + 1, sizeof *tables.long_names);

    for (size_t i = 0; i < tables.option_count; i++) {
        const und_option *option = &command->options[i];
        bool has_argument = option->type != UND_OPTION_FLAG;
        tables.long_options[i] = (struct option){
            .name = option->name,
            .has_arg = has_argument ? required_argument : no_argument,
            .val = option->short_name ? option->short_name : FIRST_LONG_CODE + (int)i,
        };
        tables.long_names[i] = und_format(arena, "--%s", option->name);
        if (option->short_name)
            tables.short_options = und_format(arena, "%s%c%s", tables.short_options,
                                              option->short_name, has_argument ? ":" : "");
    }
    tables.long_options[tables.option_count] = (struct option){.name = "help", .val = HELP_CODE};
    tables.long_names[tables.option_count] = "--help";
    return tables;
}

static const und_option *find_option(const getopt_tables *tables, int code)
{
    for (size_t i = 0; i < tables->option_count; i++)
        if (tables->long_options[i].val == code)
            return &tables->command->options[i];
    return nullptr;
}

static void append_string(und_string_list *list, const char *item, und_arena *arena)
{
    const char **items = und_array_grow(arena, (void *)list->items, list->count, sizeof *items);
    items[list->count++] = item;
    list->items = items;
}

static bool store_option(const und_option *option, const char *value, void *options,
                         const und_invocation *invocation)
{
    void *field = (char *)options + option->offset;
    if (option->type == UND_OPTION_FLAG)
        *(bool *)field = true;
    else if (!*value)
        return und_fail(invocation->error, UND_BAD_INPUT, "--%s needs a value, but got \"\"",
                        option->name);
    else if (option->type == UND_OPTION_TEXT)
        *(const char **)field = value;
    else if (option->type == UND_OPTION_LIST)
        append_string(field, value, invocation->arena);
    else if (!und_node_count(und_node_text(invocation->arena, value), field, invocation->error) ||
             !*(size_t *)field)
        return und_fail(invocation->error, UND_BAD_INPUT,
                        "--%s must be a positive integer, not \"%s\"", option->name, value);
    return true;
}

static bool report_option_error(const getopt_tables *tables, int code, const char *argument,
                                const und_invocation *invocation)
{
    const und_option *option = find_option(tables, optopt);
    if (option && code == MISSING_VALUE_CODE)
        return und_fail(invocation->error, UND_BAD_INPUT, "--%s needs a value, as in --%s %s",
                        option->name, option->name, option->value_name);
    if (option || optopt == HELP_CODE)
        return und_fail(invocation->error, UND_BAD_INPUT, "--%s takes no value, but got \"%s\"",
                        option ? option->name : "help", argument);
    const char *option_name =
        optopt ? und_format(invocation->arena, "-%c", optopt)
               : und_format(invocation->arena, "%.*s", (int)strcspn(argument, "="), argument);
    return und_fail(
        invocation->error, UND_BAD_INPUT, "unknown option %s for %s; %s", option_name,
        tables->command->name,
        und_suggest(invocation->arena, option_name, tables->long_names, tables->option_count + 1));
}

static bool check_operands(const und_command *command, const und_invocation *invocation)
{
    if (invocation->operand_count < command->min_operands)
        return und_fail(invocation->error, UND_BAD_INPUT, "%s needs %s; see `undiffuse %s --help`",
                        command->name, command->operands, command->name);
    return invocation->operand_count <= command->max_operands ||
           und_fail(invocation->error, UND_BAD_INPUT,
                    "unexpected argument \"%s\": %s takes only %s; see `undiffuse %s --help`",
                    invocation->operands[command->max_operands], command->name, command->operands,
                    command->name);
}

bool und_command_parse_arguments(const und_command *command, int argc, char **argv,
                                 und_invocation *invocation, bool *is_help_requested)
{
    getopt_tables tables = build_getopt_tables(command, invocation->arena);
    void *options = und_alloc(invocation->arena, 1, command->options_size);
    und_string_list operands = {};

    for (int code; (code = getopt_long(argc, argv, tables.short_options, tables.long_options,
                                       nullptr)) != -1;) {
        const und_option *option = find_option(&tables, code);
        *is_help_requested = code == HELP_CODE;
        if (*is_help_requested)
            return true;
        if (code == OPERAND_CODE)
            append_string(&operands, optarg, invocation->arena);
        else if (!option)
            return report_option_error(&tables, code, argv[optind - 1], invocation);
        else if (!store_option(option, optarg, options, invocation))
            return false;
    }
    while (optind < argc) /* operands after "--" */
        append_string(&operands, argv[optind++], invocation->arena);

    invocation->options = options;
    invocation->operands = operands.items;
    invocation->operand_count = operands.count;
    return check_operands(command, invocation);
}
