/* The program's commands. Each has a source file that ends with its und_command, which commands.c
 * lists. */
#ifndef UND_CLI_COMMANDS_H
#define UND_CLI_COMMANDS_H

#include <undiffuse/memory.h>

/* The values of a repeatable option, in command-line order. */
typedef struct und_string_list {
    const char **items;
    size_t count;
} und_string_list;

/* Determines the C type of the option's field. The field is zero if the option is absent. */
typedef enum und_option_type {
    UND_OPTION_FLAG,  /* bool */
    UND_OPTION_TEXT,  /* const char * */
    UND_OPTION_COUNT, /* size_t, at least 1 */
    UND_OPTION_LIST,  /* und_string_list */
} und_option_type;

/* One entry defines an option for parsing, --help and the manual page. A table ends with a zeroed
 * entry. */
typedef struct und_option {
    const char *name; /* without its dashes */
    char short_name;  /* or 0 */
    und_option_type type;
    size_t offset;
    const char *value_name; /* the value's placeholder in help, such as "FILE" */
    const char *help;
} und_option;

typedef struct und_invocation {
    const void *options; /* the struct described by the command's option table */
    const char *const *operands;
    size_t operand_count;
    und_arena *arena; /* freed when the command returns */
    und_error *error;
} und_invocation;

typedef struct und_command {
    const char *name;
    const char *operands; /* the usage text */
    size_t min_operands, max_operands;
    const char *summary;       /* one line, in lower case */
    const char *description;   /* a paragraph for `COMMAND --help`, or nullptr */
    const und_option *options; /* nullptr if there are none; --help is always added */
    size_t options_size;       /* of the struct that `options` describes */
    /* On failure main prints invocation->error's message, unless empty, and exits with its status.
     */
    bool (*run)(const und_invocation *invocation);
} und_command;

/* Ends with nullptr. */
extern const und_command *const und_commands[];

extern const und_command und_check_command;
extern const und_command und_plugin_new_command;
extern const und_command und_plugin_test_command;
extern const und_command und_plugins_command;
extern const und_command und_report_command;
extern const und_command und_run_command;
extern const und_command und_show_command;

/* The option entry shared by every command that loads plugins. */
#define UND_PLUGIN_DIR_OPTION(options_type, field)                                                 \
    {.name = "plugin-dir",                                                                         \
     .type = UND_OPTION_LIST,                                                                      \
     .offset = offsetof(options_type, field),                                                      \
     .value_name = "DIR",                                                                          \
     .help = "also load the plugins in DIR"}

#endif
