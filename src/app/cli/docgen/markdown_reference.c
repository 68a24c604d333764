#include "app/cli/docgen/markdown_reference.h"

#include "app/experiment/schema.h"

#include <stdio.h>
#include <string.h>

/* Escapes Markdown syntax in help text, except for the backquotes that mark keys. */
static void print_escaped(const char *text)
{
    for (bool is_in_code = false; text && *text; text++) {
        is_in_code ^= *text == '`';
        if (*text == '|' || (!is_in_code && strchr("*<\\", *text)))
            putchar('\\');
        putchar(*text);
    }
}

static void print_table(const und_param *table, und_arena *arena)
{
    const und_param *params = und_list_dotted_params(table, arena);
    if (params->key)
        puts("\n| key | value | default | meaning |\n|---|---|---|---|");
    for (const und_param *param = params; param->key; param++) {
        const char *default_text = und_describe_default(param, arena);
        printf("| `%s` | %s | %s | ", param->key, und_describe_type(param, "`", arena),
               default_text      ? und_format(arena, "`%s`", default_text)
               : param->required ? "required"
                                 : "");
        print_escaped(param->help);
        puts(" |");
    }
}

static bool is_first_of_kind(const und_help_topic *topics, const und_help_topic *topic)
{
    return topic == topics || strcmp(topic[-1].kind, topic->kind) != 0;
}

static void print_contents(const und_help_topic *topics)
{
    printf("\n| kind | names |\n|---|---");
    for (const und_help_topic *topic = topics; topic->name; topic++) {
        if (is_first_of_kind(topics, topic))
            printf("|\n| [%s](#%s) | ", topic->kind, topic->kind);
        printf("[`%s`](#%s-%s) ", topic->name, topic->kind, topic->name);
    }
    puts("|");
}

void und_print_reference(const und_help_topic *topics, und_arena *arena)
{
    puts("# Reference\n\n"
         "<!-- Written from the parameter tables by `make reference`. Edit those, not this. -->\n\n"
         "Every key of an experiment file. `undiffuse plugins KIND/NAME` prints the same for one\n"
         "entry. A plugin is written as its bare name or as a map with `type`, and a stage as a\n"
         "map with `do`. A count may be written `1e6` or `1_000_000`, and \"numbers\" are one\n"
         "number, a list, or a list of lists.");
    print_contents(topics);
    puts("\n## Top level");
    print_table(und_experiment_params, arena);

    for (const und_help_topic *topic = topics; topic->name; topic++) {
        if (is_first_of_kind(topics, topic)) {
            printf("\n## %s\n", topic->kind);
            if (topic->common_params)
                printf("\nAny %s takes these keys in addition to its type-specific keys.\n",
                       topic->kind);
            print_table(topic->common_params, arena);
        }
        printf("\n### %s `%s`\n\n", topic->kind, topic->name);
        print_escaped(topic->summary);
        putchar('\n');
        print_table(topic->params, arena);
    }
    puts("\n## One entry of `expect`");
    print_table(und_expect_params, arena);
}
