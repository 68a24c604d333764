/* undiffuse plugins: lists the plugins and stages that an experiment file can use, and their keys.
 */
#include "app/cli/docgen/json_schema.h"
#include "app/cli/docgen/markdown_reference.h"
#include "app/cli/docgen/topics.h"
#include "app/cli/help.h"
#include "app/io/sanitize.h"
#include "lib/config/kind_table.h"

#include <stdio.h>
#include <string.h>

enum { NAME_INDENT = 24, KEY_INDENT = 22 };

typedef struct plugins_options {
    und_string_list plugin_directories;
    bool schema, reference;
} plugins_options;

/* Lists the topics of `kind`, or all topics if it is nullptr. Returns false if there are none. */
static bool list_topics(const und_help_topic *topics, const char *kind)
{
    const char *heading = nullptr;
    for (const und_help_topic *topic = topics; topic->name; topic++) {
        if (kind && strcmp(kind, topic->kind) != 0)
            continue;
        if (!heading || strcmp(heading, topic->kind) != 0)
            printf("%s%s\n", heading ? "\n" : "", topic->kind);
        heading = topic->kind;
        und_print_help_entry(topic->name, NAME_INDENT, topic->summary);
    }
    if (heading)
        puts("\n`undiffuse plugins KIND/NAME` shows the keys that one of these takes.");
    return heading;
}

static void print_keys(const und_param *table, und_arena *arena)
{
    const und_param *params = und_list_dotted_params(table, arena);
    if (!params->key)
        puts("  It has no type-specific keys.");
    for (const und_param *param = params; param->key; param++) {
        const char *type = und_describe_type(param, "", arena);
        const char *default_text = und_describe_default(param, arena);
        und_print_help_entry(param->key, KEY_INDENT,
                             default_text ? und_format(arena, "%s; default %s", type, default_text)
                             : param->required ? und_format(arena, "%s; required", type)
                                               : type);
        if (param->help)
            und_print_help_entry("", KEY_INDENT, param->help);
    }
}

static void print_topic(const und_help_topic *topic, const char *full_name, und_arena *arena)
{
    und_print_help_entry("", 0, und_format(arena, "%s: %s", full_name, topic->summary));
    if (topic->path)
        printf("from %s\n", und_text_sanitize(arena, topic->path));
    putchar('\n');
    print_keys(topic->params, arena);
    if (topic->common_params) {
        printf("\nAny %s also takes:\n", topic->kind);
        print_keys(topic->common_params, arena);
    }
}

/* A name without a kind may match topics of several kinds. */
static bool describe_topics(const und_help_topic *topics, const char *requested_name,
                            const und_invocation *invocation)
{
    size_t topic_count = 0, match_count = 0;
    while (topics[topic_count].name)
        topic_count++;
    const char **names = und_alloc(invocation->arena, topic_count, sizeof *names);
    for (size_t i = 0; i < topic_count; i++) {
        const char *full_name =
            und_format(invocation->arena, "%s/%s", topics[i].kind, topics[i].name);
        names[i] = strchr(requested_name, '/') ? full_name : topics[i].name;
        if (strcmp(names[i], requested_name) != 0)
            continue;
        if (match_count++)
            putchar('\n');
        print_topic(&topics[i], full_name, invocation->arena);
    }
    return match_count || list_topics(topics, requested_name) ||
           und_fail(invocation->error, UND_BAD_INPUT, "no plugin or stage is named \"%s\"; %s",
                    requested_name,
                    und_suggest(invocation->arena, requested_name, names, topic_count));
}

static bool execute_plugins(const und_invocation *invocation)
{
    const plugins_options *options = invocation->options;
    if (options->schema + options->reference + invocation->operand_count > 1)
        return und_fail(invocation->error, UND_BAD_INPUT,
                        "NAME, --schema and --reference are mutually exclusive, but got%s%s%s%s",
                        invocation->operand_count ? " " : "",
                        invocation->operand_count ? invocation->operands[0] : "",
                        options->schema ? " --schema" : "",
                        options->reference ? " --reference" : "");
    und_registry registry;
    if (!und_registry_open(&registry, options->plugin_directories.items,
                           options->plugin_directories.count, invocation->arena,
                           invocation->error) ||
        !und_registry_load_all(&registry, invocation->error))
        return false;

    const und_help_topic *topics = und_list_help_topics(&registry, invocation->arena);
    if (invocation->operand_count)
        return describe_topics(topics, invocation->operands[0], invocation);
    if (options->schema)
        und_print_schema(topics, invocation->arena);
    else if (options->reference)
        und_print_reference(topics, invocation->arena);
    else
        list_topics(topics, nullptr);
    return true;
}

static const und_option options[] = {
    UND_PLUGIN_DIR_OPTION(plugins_options, plugin_directories),
    {.name = "schema",
     .offset = offsetof(plugins_options, schema),
     .help = "print a JSON Schema of experiment files, for editors"},
    {.name = "reference",
     .offset = offsetof(plugins_options, reference),
     .help = "print every key of every plugin and stage, as Markdown"},
    {},
};

const und_command und_plugins_command = {
    .name = "plugins",
    .operands = "[[KIND/]NAME]",
    .max_operands = 1,
    .summary = "list the plugins and stages, or the keys of one",
    .description = "Lists the plugins and the stages. Given a name, shows its keys and their "
                   "defaults; given a kind, lists only that kind. The kinds are " UND_KIND_NAME_LIST
                   "and stage.",
    .options = options,
    .options_size = sizeof(plugins_options),
    .run = execute_plugins,
};
